package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Dates says how to read what a date leaves open.
type Dates struct {
	// Zone is for times that name none. Without it they are refused.
	Zone *time.Location
	// Order is "dmy" or "mdy". Without it a date that could be either is refused.
	Order string
}

var (
	noise     = regexp.MustCompile(`(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(\d)(?:st|nd|rd|th)\b| at\b`)
	timeOfDay = regexp.MustCompile(`(?i)[ T,]+(\d{1,2}(?::\d\d){0,2}) ?([ap]\.?m\.?)?(?:\.\d+)? ?(Z|UTC|GMT|[+-]\d\d:?\d\d)?$`)
	serial    = regexp.MustCompile(`^[3-7]\d{4}([.,]\d+)?$`)
	dividers  = strings.NewReplacer("/", " ", "-", " ", ".", " ", ",", " ", "年", " ", "月", " ", "日", " ", "Sept ", "Sep ")

	// Year first, or with the month in words.
	plainLayouts = []string{"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2 Jan 06", "2006 Jan 2"}
	orderLayouts = map[string][]string{"dmy": {"2 1 2006", "2 1 06"}, "mdy": {"1 2 2006", "1 2 06"}}
)

// Parse reads a date, with or without a time of day.
func (d Dates) Parse(text string) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	wall, zone, err := d.wallClock(strings.Join(strings.Fields(noise.ReplaceAllString(text, "$1")), " "))
	if zone = cmp.Or(zone, d.Zone); err == nil && zone == nil {
		err = errors.New("which names no time zone; give one, such as --zone Europe/London")
	}
	if err != nil {
		return wall, fmt.Errorf("is %.80q, %w", text, err)
	}
	return time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), 0, zone), nil
}

var errNoDate = errors.New("want a date such as 2030-01-31 09:00")

func (d Dates) wallClock(text string) (wall time.Time, zone *time.Location, err error) {
	if serial.MatchString(text) { // a spreadsheet's own count of days
		days, _ := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		return time.Date(1899, 12, 30, 0, 0, int(math.Round(days*86400)), 0, time.UTC), nil, nil
	}
	var clock time.Time
	if parts := timeOfDay.FindStringSubmatch(text); parts != nil && (parts[2] != "" || strings.Contains(parts[1], ":")) {
		text = strings.TrimSuffix(text, parts[0])
		half := strings.ToUpper(strings.ReplaceAll(parts[2], ".", ""))
		var ok bool
		if clock, ok = firstMatch(parts[1]+half, "15:04", "15:04:05", "3PM", "3:04PM", "3:04:05PM"); !ok {
			return wall, nil, errNoDate
		}
		if offset, _ := firstMatch(parts[3], "-07:00", "-0700"); parts[3] != "" {
			zone = offset.Location() // UTC for a name
		}
	}
	day, err := d.day(strings.Join(strings.Fields(dividers.Replace(text)), " "))
	hour, minute, second := clock.Clock()
	return day.Add(time.Duration(hour*3600+minute*60+second) * time.Second), zone, err
}

func (d Dates) day(text string) (time.Time, error) {
	if day, ok := firstMatch(text, append(orderLayouts[d.Order], plainLayouts...)...); ok {
		return day, nil
	}
	dayFirst, dmy := firstMatch(text, orderLayouts["dmy"]...)
	monthFirst, mdy := firstMatch(text, orderLayouts["mdy"]...)
	switch {
	case d.Order != "" || (!dmy && !mdy):
		return dayFirst, errNoDate
	case dmy && mdy && !dayFirst.Equal(monthFirst):
		return dayFirst, errors.New("whose day and month could be swapped; give --date-order dmy or mdy")
	case dmy:
		return dayFirst, nil
	}
	return monthFirst, nil
}

func firstMatch(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
