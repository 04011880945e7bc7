// Package sheet reads and writes tables as spreadsheets save and open them.
package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

const (
	maxRow = 2 << 20
	// The header is looked for in this much of a file.
	headBytes, headRows = 256 << 10, 30
)

// Key is a column's name without its case, spaces and punctuation.
func Key(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// Row is one row that is not empty.
type Row struct {
	// Number is as a spreadsheet shows it: a cell of several lines counts once.
	Number int
	Cells  []string
	// Err is what is wrong with this row alone.
	Err error
}

// Reader reads the rows below a header.
type Reader struct {
	Header []string
	csv    *csv.Reader
	raw    *recorder
	last   int // the number of the latest row
	folded int // line breaks inside the cells so far
}

// Open finds the separator and the header. That is the first of the top rows which
// rank likes best; a rank of 0 is no header at all.
func Open(text *bufio.Reader, rank func(cells []string) int) (*Reader, error) {
	head, _ := text.Peek(headBytes) // a later read meets any error again
	open := func(source io.Reader, separator rune) *Reader {
		if !bytes.Contains(head, []byte("\n")) { // Excel for Mac ends lines with a lone CR
			source = transform.NewReader(source, runes.If(runes.Predicate(func(r rune) bool { return r == '\r' }), runes.Map(func(rune) rune { return '\n' }), nil))
		}
		r := &Reader{raw: &recorder{Reader: source}}
		r.csv = newCSV(r.raw, separator)
		return r
	}

	var header, first Row
	separator, best := ',', 0
	for _, candidate := range ",;\t|" {
		trial := open(bytes.NewReader(head), candidate)
		for range headRows {
			row, err := trial.read()
			if err != nil {
				break
			}
			if first.Cells == nil {
				first = row
			}
			if score := rank(row.Cells); score > best || (score == best && row.Number == header.Number && len(row.Cells) > len(header.Cells)) {
				header, separator, best = row, candidate, score
			}
		}
	}
	if best == 0 {
		return nil, &NoHeaderError{first}
	}
	r := open(text, separator)
	for {
		if row, err := r.read(); err != nil || row.Number >= header.Number {
			r.Header = row.Cells
			return r, err
		}
	}
}

// NoHeaderError means that no row near the top is a header.
type NoHeaderError struct {
	// First has no cells if the file is empty.
	First Row
}

func (e *NoHeaderError) Error() string {
	return fmt.Sprintf("no header: row %d is %.120q", e.First.Number, strings.Join(e.First.Cells, ","))
}

func newCSV(source io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(source)
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	return r
}

// Next returns the next row, with as many cells as the header, or io.EOF.
func (r *Reader) Next() (Row, error) {
	row, err := r.read()
	for err == nil && slices.Equal(row.Cells, r.Header) { // as where exports were joined
		row, err = r.read()
	}
	if extra := len(row.Cells) - len(r.Header); extra > 0 && row.Err == nil {
		row.Err = fmt.Errorf("has %d cells, but the header has %d; put quotes around a cell that holds %q", len(row.Cells), len(r.Header), r.csv.Comma)
	} else if extra < 0 {
		row.Cells = append(row.Cells, make([]string, -extra)...)
	}
	return row, err
}

// read returns the next row that is not empty, without its empty last cells.
func (r *Reader) read() (row Row, err error) {
	for len(row.Cells) == 0 && row.Err == nil {
		before := r.csv.InputOffset()
		row.Cells, err = r.csv.Read()
		raw := r.raw.kept.Next(int(r.csv.InputOffset() - before))
		switch bad, malformed := errors.AsType[*csv.ParseError](err); {
		case malformed:
			row.Number = bad.StartLine - r.folded
			row.Cells, row.Err = r.reread(raw, bad)
		case errors.Is(err, errLongRow):
			return row, fmt.Errorf("after row %d: %w", r.last, err)
		case err != nil:
			return row, err
		default:
			line, _ := r.csv.FieldPos(0)
			row.Number = line - r.folded
		}
		for i, cell := range row.Cells {
			r.folded += strings.Count(cell, "\n")
			row.Cells[i] = plain(cell)
		}
		for len(row.Cells) > 0 && row.Cells[len(row.Cells)-1] == "" {
			row.Cells = row.Cells[:len(row.Cells)-1]
		}
	}
	r.last = row.Number
	return row, nil
}

// reread accepts a quote inside a cell, as in 5" disk. Reading the whole file that
// leniently would let one unclosed quote swallow the rows after it.
func (r *Reader) reread(raw []byte, bad *csv.ParseError) ([]string, error) {
	lenient := newCSV(bytes.NewReader(raw), r.csv.Comma)
	lenient.LazyQuotes = true
	cells, err := lenient.Read()
	if err != nil || !errors.Is(bad, csv.ErrBareQuote) || strings.HasSuffix(cells[len(cells)-1], "\n") {
		return nil, fmt.Errorf("has a quote that is not closed where its cell ends, in the file's lines %d to %d", bad.StartLine, bad.Line)
	}
	return cells, nil
}

var asText = regexp.MustCompile(`(?s)^(?:="(.*)"|'([=+@-].*))$`)

// plain undoes the two ways of telling a spreadsheet that a cell is text.
func plain(cell string) string {
	if cell = strings.TrimSpace(cell); strings.HasPrefix(cell, "=") || strings.HasPrefix(cell, "'") {
		return asText.ReplaceAllString(cell, "$1$2")
	}
	return cell
}

var errLongRow = errors.New("a row is over 2 MiB, or has a quote that is never closed")

// recorder keeps the text of the row that is being read, and bounds it.
type recorder struct {
	io.Reader
	kept bytes.Buffer
}

func (r *recorder) Read(p []byte) (int, error) {
	if r.kept.Len() > maxRow {
		return 0, errLongRow
	}
	n, err := r.Reader.Read(p)
	r.kept.Write(p[:n])
	return n, err
}
