package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

var parser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// ticks returns the first tick after a time. All workers must agree on the ticks,
// so none depends on when one started.
type ticks func(after time.Time) time.Time

func parseCron(text string, zone *time.Location) (ticks, error) {
	if strings.Contains(text, "TZ=") {
		return nil, errors.New("names a time zone, which belongs under zone")
	}
	parsed, err := parser.Parse(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return nil, fmt.Errorf(`is %q, want a form such as "30 9 * * mon-fri", @daily or "@every 10m": %w`, text, err)
	}
	const everyHour = 1<<24 - 1
	switch spec := parsed.(type) {
	case cron.ConstantDelaySchedule:
		return func(after time.Time) time.Time { return after.Truncate(spec.Delay).Add(spec.Delay) }, nil
	case *cron.SpecSchedule:
		if spec.Next(time.Now().UTC()).IsZero() {
			return nil, fmt.Errorf("is %q, a date that never comes", text)
		}
		if spec.Hour&everyHour != everyHour {
			return byWallClock(spec, zone), nil
		}
	}
	return func(after time.Time) time.Time { return parsed.Next(after.In(zone)) }, nil
}

// byWallClock keeps "02:30 every day" to once a day where cron itself would skip
// it in spring and run it twice in autumn.
func byWallClock(spec cron.Schedule, zone *time.Location) ticks {
	return func(after time.Time) (tick time.Time) {
		for wall := after.Add(offset(after, zone)).UTC(); !wall.IsZero() && !tick.After(after); {
			wall = spec.Next(wall)
			tick = firstShowing(wall, zone)
		}
		return tick
	}
}

// firstShowing returns when the zone's clock first shows wall, or jumps past it.
func firstShowing(wall time.Time, zone *time.Location) time.Time {
	dayBefore := wall.Add(-24 * time.Hour)
	_, change := dayBefore.In(zone).ZoneBounds()
	if t := wall.Add(-offset(dayBefore, zone)); change.IsZero() || t.Before(change) {
		return t
	}
	if t := wall.Add(-offset(change, zone)); t.After(change) {
		return t
	}
	return change
}

func offset(t time.Time, zone *time.Location) time.Duration {
	_, seconds := t.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}
