package sheet

import (
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
)

// A date that is read without an order means the same under one of the two.
func FuzzDates(f *testing.F) {
	for _, seed := range []string{"13/1/2030 12:30 am", "1 Sept 2030", "5/5/30", "20300131", "47514,5", "Mon, 4 Feb 2030 09:00:00 -0500"} {
		_, err := Dates{Zone: time.UTC}.Parse(seed)
		expect.OK(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Dates{Zone: time.UTC}.Parse(text)
		if err != nil {
			return
		}
		readings := 0
		for order := range orderLayouts {
			if ordered, err := (Dates{time.UTC, order}).Parse(text); err == nil {
				readings++
				expect.Equal(t, order, ordered, got)
			}
		}
		expect.Equal(t, "has a reading", readings > 0, true)
	})
}
