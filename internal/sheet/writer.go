package sheet

import (
	"encoding/csv"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// Writer writes CSV that a spreadsheet opens as UTF-8, and never as formulas.
type Writer struct {
	csv *csv.Writer
}

// NewWriter returns a writer on out.
func NewWriter(out io.Writer) Writer {
	return Writer{csv.NewWriter(unicode.UTF8BOM.NewEncoder().Writer(out))}
}

// Where a spreadsheet expects another separator, a cell begins after each of those.
var inner = strings.NewReplacer(";=", ";'=", ";+", ";'+", ";-", ";'-", ";@", ";'@", "\t", " ")

// Write writes a row. Any error is kept for Flush.
func (w Writer) Write(cells ...string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		if safe[i] = inner.Replace(strings.TrimSpace(cell)); strings.IndexAny(safe[i], "=+-@") == 0 {
			safe[i] = "'" + safe[i]
		}
	}
	_ = w.csv.Write(safe)
}

// Flush writes what is buffered.
func (w Writer) Flush() error {
	w.csv.Flush()
	return w.csv.Error()
}
