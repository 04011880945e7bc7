package jobfile

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/fill"
	"github.com/spillway-queue/spillway/internal/sheet"
	"github.com/spillway-queue/spillway/jobs"
	"github.com/spillway-queue/spillway/shaper"
)

// readSheet passes each row of a sheet to yield, until that returns false.
func readSheet(text *bufio.Reader, settings []Setting, yield func(entry) bool) error {
	table, err := sheet.Open(text, headerRank(settings))
	if none, ok := errors.AsType[*sheet.NoHeaderError](err); ok {
		if none.First.Cells == nil && none.First.Err == nil {
			return nil
		}
		return cmp.Or(
			decode.Under(fmt.Sprint("row ", none.First.Number), checkCell(strings.Join(none.First.Cells, ","))),
			fmt.Errorf("%w; want JSON Lines, or a sheet with a column such as to, or one that --set uses", err),
		)
	}
	for err == nil {
		var row sheet.Row
		if row, err = table.Next(); err == nil && !yield(entry{line: row.Number, header: table.Header, cells: row.Cells, err: row.Err}) {
			return nil
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// headerRank tells a header from a title, and from a row that happens to hold a
// word such as "text". It does not count matches, since a row may have more.
func headerRank(settings []Setting) func([]string) int {
	var used []string
	for _, setting := range settings {
		if template, err := fill.Parse("", setting.Template, fill.Text); err == nil { // the layout reports an error
			used = append(used, template.Fields...)
		}
	}
	targets := slices.Concat([]string{"to", "url", "path", "payload"}, recipientColumns[jobs.TypeSMS], recipientColumns[jobs.TypeEmail])
	return func(cells []string) int {
		keys, field := map[string]bool{}, false
		for _, cell := range cells {
			keys[sheet.Key(cell)] = true
			for jobType := range payloadFields {
				field = field || fieldNamed(cell, jobType) != ""
			}
		}
		has := func(name string) bool { return keys[sheet.Key(name)] }
		lacks := func(name string) bool { return !has(name) }
		rank := 0
		for _, sign := range []bool{
			field || slices.ContainsFunc(used, has) || slices.ContainsFunc(targets, has),
			len(used) > 0 && !slices.ContainsFunc(used, lacks),
			slices.ContainsFunc(targets, has),
		} {
			if sign {
				rank += 2
			}
		}
		if rank > 0 && len(cells) > 1 {
			rank++
		}
		return rank
	}
}

// rowJob makes a job from an entry that has cells.
func (l *Loader) rowJob(ctx context.Context, e entry) (shaper.Job, error) {
	jobType, err := l.rowType(ctx, e)
	if err != nil {
		return shaper.Job{}, err
	}
	layout, err := l.layoutOf(e.header, jobType)
	if err != nil {
		return shaper.Job{}, err
	}
	spec, err := layout.spec(e.cells, l.Options)
	if err != nil {
		return shaper.Job{}, decode.Invalid(err)
	}
	spec.Type = jobType
	job, err := l.identified(ctx, spec, e)
	return job, layout.blame(err)
}

// rowType comes first, since it decides what the other columns mean.
func (l *Loader) rowType(ctx context.Context, e entry) (string, error) {
	layout, err := l.layoutOf(e.header, undecided)
	if err != nil {
		return "", err
	}
	queue, queueErr := layout.value(layout.find("queue"), e.cells)
	named, typeErr := layout.value(layout.find("type"), e.cells)
	if err := cmp.Or(queueErr, typeErr); err != nil {
		return "", decode.Invalid(err)
	}
	if _, known := payloadFields[strings.ToLower(named)]; known {
		return strings.ToLower(named), nil
	}
	spec, err := l.complete(ctx, Spec{Queue: queue})
	if _, known := payloadFields[spec.Type]; known && named != "" {
		err = layout.blame(decode.Errorf("type", "is %.40q, but the queue takes %s; if the column means something else, give --set type=%[2]s", named, spec.Type))
	}
	return cmp.Or(named, spec.Type), err
}

// layoutOf fails, for the whole file, if the header and the settings do not fit.
func (l *Loader) layoutOf(header []string, jobType string) (*layout, error) {
	if known := l.layouts[jobType]; known != nil && slices.Equal(known.header, header) {
		return known, nil
	}
	if len(l.layouts) == 0 || len(l.layouts) > maxCached {
		l.layouts = map[string]*layout{}
	}
	layout, err := newLayout(header, jobType, l.Set)
	if err != nil {
		return nil, cmp.Or(decode.Under("the header", checkCell(strings.Join(header, ","))), err)
	}
	l.layouts[jobType] = layout
	return layout, nil
}
