package jobfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/fill"
	"github.com/spillway-queue/spillway/internal/phone"
	"github.com/spillway-queue/spillway/internal/sheet"
	"github.com/spillway-queue/spillway/jobs"
)

// Setting fills a field of every row from a template.
type Setting struct {
	Field, Template string
}

// source is where one field comes from: a column, or else a template.
type source struct {
	field    string
	label    string // for errors
	column   int
	template *fill.Template
}

// undecided is the type of a layout that serves only to find a row's queue and type.
const undecided = "\x00"

// layout makes jobs of one type from the rows below one header.
type layout struct {
	header  []string
	jobType string
	sources []source
	// columns has the place of each column that a template names.
	columns map[string]int
}

func newLayout(header []string, jobType string, settings []Setting) (*layout, error) {
	l := &layout{header: header, jobType: jobType, columns: map[string]int{}}
	for _, setting := range settings {
		if err := l.addSetting(setting); err != nil {
			return nil, fmt.Errorf("--set %s: %w", setting.Field, err)
		}
	}
	_, known := payloadFields[jobType]
	// For any other type, the payload is an object of the remaining columns.
	loose := !known && jobType != undecided && !slices.ContainsFunc(header, func(name string) bool { return sheet.Key(name) == "payload" }) && l.find("payload") == nil
	for i, name := range header {
		field := fieldNamed(name, jobType)
		if loose {
			field = cmp.Or(field, name)
		}
		if err := l.addColumn(field, i); err != nil {
			return nil, err
		}
	}
	if l.find("to") == nil {
		for i, name := range header {
			if slices.Contains(recipientColumns[jobType], sheet.Key(name)) {
				if err := l.addColumn("to", i); err != nil {
					return nil, err
				}
			}
		}
	}
	return l, nil
}

func (l *layout) find(field string) *source {
	if i := slices.IndexFunc(l.sources, func(s source) bool { return s.field == field }); i >= 0 {
		return &l.sources[i]
	}
	return nil
}

func (l *layout) addColumn(field string, i int) error {
	switch other := l.find(field); {
	case field == "" || (other != nil && other.template != nil):
	case other != nil:
		return fmt.Errorf("the columns %q and %q would both fill %s; rename one, or choose with --set", l.header[other.column], l.header[i], field)
	default:
		l.sources = append(l.sources, source{field: field, label: fmt.Sprintf("column %q", l.header[i]), column: i})
	}
	return nil
}

func (l *layout) addSetting(setting Setting) error {
	name := strings.TrimPrefix(setting.Field, "payload.")
	field := fieldNamed(name, l.jobType)
	if fields, known := payloadFields[l.jobType]; field == "" && known {
		return fmt.Errorf("is no field of a job or of an %s payload, which has: %s", l.jobType, strings.Join(fields, ", "))
	}
	if field = cmp.Or(field, name); l.find(field) != nil {
		return errors.New("is given twice")
	}
	kind := kindOf(field, l.jobType)
	if text := setting.Template; field == "url" && strings.LastIndex(text, "{{") == 0 && strings.HasSuffix(text, "}}") {
		kind = fill.Text // the column is the whole URL
	}
	template, err := fill.Parse(field, setting.Template, kind)
	if err != nil {
		return err
	}
	for _, name := range template.Fields {
		if l.columns[name], err = l.columnNamed(name); err != nil {
			return err
		}
	}
	l.sources = append(l.sources, source{field: field, label: "--set " + setting.Field, template: template})
	return nil
}

func (l *layout) columnNamed(name string) (int, error) {
	alike := func(column string) bool { return sheet.Key(column) == sheet.Key(name) }
	i := slices.IndexFunc(l.header, alike)
	switch {
	case i < 0:
		return 0, fmt.Errorf("the template has {{.%s}}, but the columns are %.40q", name, l.header)
	case slices.ContainsFunc(l.header[i+1:], alike):
		return 0, fmt.Errorf("the template has {{.%s}}, and two columns have that name", name)
	}
	return i, nil
}

// value returns a field's text for one row.
func (l *layout) value(s *source, cells []string) (string, error) {
	if s == nil {
		return "", nil
	}
	if s.template == nil {
		return cells[s.column], decode.Under(s.label, checkCell(cells[s.column]))
	}
	row := make(map[string]string, len(s.template.Fields))
	for _, name := range s.template.Fields {
		i := l.columns[name]
		if err := checkCell(cells[i]); err != nil {
			return "", decode.Under(fmt.Sprintf("column %q", l.header[i]), err)
		}
		row[name] = cells[i]
	}
	text, err := s.template.Fill(row)
	return text, decode.Under(s.label, err)
}

// spec makes a row into a job. An empty cell fills nothing.
func (l *layout) spec(cells []string, options Options) (spec Spec, err error) {
	payload := payloadBuilder{fields: map[string]json.RawMessage{}}
	for i, s := range l.sources {
		value, err := l.value(&l.sources[i], cells)
		if err != nil {
			return spec, err
		}
		if value == "" {
			continue
		}
		own, err := spec.setJobField(s.field, value, options.Dates)
		if !own && s.field == "to" && l.jobType == jobs.TypeSMS {
			value, err = phone.Normal(zeroDecimals.ReplaceAllString(value, "$1"), options.Region)
			err = decode.Under("to", err)
		}
		if !own && err == nil {
			err = payload.set(s.field, value, l.jobType)
		}
		if err != nil {
			return spec, l.blame(err)
		}
	}
	spec.Payload, err = payload.over(spec.Payload)
	return spec, l.blame(err)
}

// blame words a field's error by where the field came from.
func (l *layout) blame(err error) error {
	bad, ok := errors.AsType[*decode.Error](err)
	if !ok {
		return err
	}
	field := strings.TrimPrefix(bad.Key, "payload.")
	if s := l.find(field); s != nil {
		return decode.Invalid(decode.Under(s.label, bad.Err))
	}
	if slices.Contains(payloadFields[l.jobType], field) && l.find("payload") == nil {
		return fmt.Errorf("%w: no column is named %s, and there is no --set %[2]s", err, field)
	}
	return err
}
