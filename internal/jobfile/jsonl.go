package jobfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/shaper"
)

// maxLine leaves room for a job's other fields, and for spacing in its payload.
const maxLine = 2 * shaper.MaxPayload

var errLongLine = errors.New("the line is over 2 MiB, and a payload may be 1 MiB at most")

// entry is one job as a file gives it, or what is wrong with it.
type entry struct {
	line int
	spec Spec
	err  error
}

// readLines passes each line of JSON Lines to yield, until that returns false.
func readLines(text *bufio.Reader, yield func(entry) bool) error {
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
			e.err = decode.Strict(line, &e.spec)
		}
		if (!blank && !yield(e)) || err != nil {
			return nil //nolint:nilerr // It is the end of the file.
		}
	}
}

// Write writes a job as one line of a job file.
func Write(out io.Writer, job shaper.Job) error {
	line, err := decode.Marshal(SpecOf(job))
	if err == nil {
		_, err = out.Write(append(line, '\n'))
	}
	return err
}
