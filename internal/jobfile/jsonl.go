package jobfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

// maxLine leaves room for a job's other fields, and for spacing in its payload.
const maxLine = 2 * shaper.MaxPayload

var errLongLine = errors.New("the line is over 2 MiB, and a payload may be 1 MiB at most")

// readLines passes each line of JSON Lines to yield, until that returns false. It
// leaves the parsing of a line to parse.
func readLines(text *bufio.Reader, parse func([]byte, *entry) error, yield func(entry) bool) error {
	for number := 1; ; number++ {
		e := entry{line: number}
		line, err := text.ReadSlice('\n')
		for errors.Is(err, bufio.ErrBufferFull) {
			e.err = errLongLine
			_, err = text.ReadSlice('\n')
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		blank := e.err == nil && len(bytes.TrimSpace(line)) == 0
		if e.err == nil && !blank {
			e.err = parse(line, &e)
		}
		if (!blank && !yield(e)) || err != nil {
			return nil //nolint:nilerr // It is the end of the file.
		}
	}
}

func lineAsJob(line []byte, e *entry) error {
	return decode.Strict(line, &e.spec)
}

// lineAsRow gives templates an object's keys as columns.
func lineAsRow(line []byte, e *entry) error {
	var values map[string]json.RawMessage
	err := decode.Strict(line, &values)
	e.header, e.cells = slices.Sorted(maps.Keys(values)), make([]string, len(values))
	for i, name := range e.header {
		if (name == "payload" && string(values[name]) != "null") || json.Unmarshal(values[name], &e.cells[i]) != nil {
			e.cells[i] = string(values[name])
		}
	}
	return err
}

// Write writes a job as one line of a job file.
func Write(out io.Writer, job shaper.Job) error {
	line, err := decode.Marshal(SpecOf(job))
	if err == nil {
		_, err = out.Write(append(line, '\n'))
	}
	return err
}
