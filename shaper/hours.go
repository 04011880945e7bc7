package shaper

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spillway-queue/spillway/internal/decode"
	"github.com/spillway-queue/spillway/internal/store"
)

// Hours is the time of day at which jobs may start.
type Hours struct {
	// From and To are such as "08:00" and "21:00". A To before From spans midnight.
	From string `json:"from"`
	To   string `json:"to"`
	// Zone is an IANA time zone. It is UTC unless set.
	Zone string `json:"zone,omitempty"`
	// UpTo spares the priorities above it.
	UpTo Priority `json:"up_to,omitempty"`
}

// String describes the hours, as in "08:00-21:00 Asia/Shanghai up to normal".
func (h Hours) String() string {
	return describe([]string{h.From + "-" + h.To, h.Zone}, h.UpTo)
}

func (h Hours) compile(zones store.Zones) (*store.HoursRule, error) {
	from, fromErr := timeOfDay(h.From)
	to, toErr := timeOfDay(h.To)
	if err := cmp.Or(
		decode.Under("from", fromErr), decode.Under("to", toErr),
		decode.Under("zone", addZone(zones, h.Zone)), decode.Under("up_to", h.UpTo.check()),
	); err != nil {
		return nil, err
	}
	length := to - from
	if length < 0 {
		length += Day
	}
	if length == 0 {
		return nil, decode.Errorf("to", "is the same as from; for all day write 00:00 to 24:00")
	}
	return &store.HoursRule{
		Name: h.String(), From: from.Milliseconds(), Length: length.Milliseconds(), Zone: h.Zone, Stops: h.UpTo.firstStopped(),
	}, nil
}

func timeOfDay(text string) (time.Duration, error) {
	plain := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if plain == "24:00" {
		return Day, nil
	}
	for _, layout := range []string{"15:04", "3:04pm", "3pm"} {
		if t, err := time.Parse(layout, plain); err == nil {
			return sinceMidnight(t), nil
		}
	}
	return 0, fmt.Errorf("is %q, want a time of day such as 08:00", text)
}

func sinceMidnight(t time.Time) time.Duration {
	hour, minute, second := t.Clock()
	return time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(t.Nanosecond())
}

// addZone lists a zone's offsets for the scripts, which have no zones of their
// own. Every policy change writes the list afresh, so 20 years are plenty.
func addZone(zones store.Zones, name string) error {
	if name == "" || zones[name] != "" {
		return nil
	}
	location, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return fmt.Errorf("is %q, want an IANA time zone such as Asia/Shanghai or UTC", name)
	}
	t := time.Now().In(location).AddDate(-1, 0, 0)
	_, offset := t.Zone()
	list := []int64{int64(offset)}
	for last := t.AddDate(21, 0, 0); t.Before(last); {
		t = t.Add(Week)
		if _, next := t.Zone(); next != offset {
			start, _ := t.ZoneBounds()
			list, offset = append(list, start.Unix(), int64(next)), next
		}
	}
	encoded, err := json.Marshal(list)
	zones[name] = string(encoded)
	return err
}
