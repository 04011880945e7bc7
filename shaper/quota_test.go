package shaper

import (
	"fmt"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/internal/store"
)

func TestRollingQuotaHoldsOverEverySpan(t *testing.T) {
	r := newRig(t, `{"quotas": ["17/30s"]}`)
	r.add(1, Job{})
	r.run(Day)
	var got starts
	for range 40 {
		r.add(3, Job{})
		got = append(got, r.run(2300*ms)...)
	}
	expect.Equal(t, "most in 30s and the slack", got.worst(30*time.Second+testSlack), 17)
	expect.Equal(t, "jobs in 92s", len(got), 3*17+3)
}

func TestRollingQuotaMemoryDoesNotGrowWithItsLimit(t *testing.T) {
	t.Parallel()
	size := func(limit int) int {
		r := rigOn(t, redistest.Client(t), fmt.Sprintf(`{"quotas": ["%d/day"]}`, limit))
		for range 300 {
			r.add(1, Job{Cost: limit / 250})
			r.run(6 * time.Minute)
		}
		expect.Equal(t, "done", r.status().Counts.Done, 300)
		return len(r.rdb.HGet(t.Context(), r.key("queue"), "state").Val())
	}
	small, large := size(1000), size(1_000_000)
	expect.Near(t, "bytes", large, small, 16) // the totals have more digits
	expect.Near(t, "bytes of 200 cells at most", large, 5000, 600)
}

func TestRollingQuotaUsesItsWholeLimit(t *testing.T) {
	r := newRig(t, `{"rate": "1000/s", "quotas": ["200/10s"]}`)
	r.add(1000, Job{})
	got := r.run(time.Minute)
	expect.Equal(t, "most in a window", got.worst(10*time.Second+testSlack), 200)
	expect.Near(t, "fifth window opens", got[800].at, 40200*ms, 200*ms)
}

func TestAroundABoundaryFixedPassesTwiceWhatRollingDoes(t *testing.T) {
	t.Parallel()
	for window, want := range map[Window]int{Fixed: 1998, Rolling: 1000} {
		t.Run(string(window), func(t *testing.T) {
			r := newRig(t, `{"quotas": [{"limit": "1000/min", "window": "`+string(window)+`"}]}`)
			r.advance(59 * time.Second)
			r.add(999, Job{})
			before := r.run(time.Second)
			r.add(999, Job{})
			expect.Equal(t, "jobs", len(before)+len(r.run(time.Second)), want)
		})
	}
}

func TestASlotThatMightCrossAFixedBoundaryMovesPastIt(t *testing.T) {
	r := newRig(t, `{"quotas": [{"limit": "2/min", "window": "fixed"}]}`)
	r.advance(time.Minute - testSlack/2)
	r.add(3, Job{})
	expect.Equal(t, "starts", r.run(time.Hour).times(), []time.Duration{time.Minute, time.Minute, 2 * time.Minute})
}

func TestStackedLimitsAllHoldAndSpendTogether(t *testing.T) {
	r := newRig(t, `{"rate": "10/s", "quotas": ["9999/day"], "tenant_defaults": {"rate": "2/s", "quotas": ["20/min"]}}`)
	r.addTenants(10, 50)
	got := r.run(110 * time.Second)
	expect.Equal(t, "jobs", len(got), 400)
	expect.Near(t, "queue's bucket", got.bucket(10), 1, 0.001)
	expect.Equal(t, "the queue's quota counts only starts", r.status().Limits[1].Used, 400)
	for i := range 10 {
		name := fmt.Sprint("t", i)
		expect.Near(t, name+"'s bucket", got.of(name).bucket(2), 1, 0.001)
		expect.Equal(t, name+"'s worst minute", got.of(name).worst(time.Minute+testSlack), 20)
		expect.Equal(t, name+"'s limits", r.tenant(name).Limits[0].Remaining, 1)
	}
}

func TestQuotasCountCostOrJobs(t *testing.T) {
	r := newRig(t, `{"quotas": ["100/h", {"limit": "3/min", "count": "jobs"}]}`)
	r.add(6, Job{Cost: 20})
	got := r.run(2 * time.Hour).times()
	later := time.Minute + testSlack
	expect.Equal(t, "starts", got, []time.Duration{0, 0, 0, later, later, time.Hour + testSlack})
}

func TestAJobThatOutgrowsALoweredQuotaGoesDead(t *testing.T) {
	r := newRig(t, `{"quotas": ["100/h"]}`)
	r.add(1, Job{ID: "big", Cost: 50})
	r.add(1, Job{ID: "small"})
	r.patch(`{"quotas": ["10/h"]}`)
	expect.Equal(t, "started", r.run(time.Second).ids(), "small")
	expect.Equal(t, "state", r.info("big").State, Dead)
	expect.Equal(t, "error", r.info("big").LastError(), "a cost of 50 can never fit the quota 10/h")
}

func TestSetCostChargesOrRefundsQuotas(t *testing.T) {
	r := newRig(t, `{"quotas": ["1000/min", {"limit": "1000/h", "window": "fixed"}, {"limit": "9/min", "count": "jobs"}]}`)
	used := func() (all []int) {
		for _, limit := range r.status().Limits {
			all = append(all, limit.Used)
		}
		return all
	}
	spent := func(job store.Job, cost int) {
		done := report(job, OutcomeDone)
		done.Cost = &cost
		r.settle(done)
	}
	r.add(3, Job{Cost: 400})
	first := r.claim(1)[0]
	r.advance(5 * time.Second)
	second := r.claim(9)[0]
	expect.Equal(t, "estimated", used(), []int{800, 800, 2})
	spent(first, 50)
	expect.Equal(t, "refunded", used(), []int{450, 450, 2})
	expect.Equal(t, "which makes room", len(r.claim(9)), 1)
	spent(second, 700)
	expect.Equal(t, "charged", used(), []int{1150, 1150, 3})
}

// Go's own zone arithmetic is the reference for the scripts'.
func TestFixedWindowsFollowTheCalendar(t *testing.T) {
	t.Parallel()
	for _, zone := range []string{"America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"} {
		for unit, c := range map[string]struct {
			count int
			name  func(time.Time) string
		}{
			"day":   {370, func(t time.Time) string { return t.Format(time.DateOnly) }},
			"week":  {54, func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) }},
			"month": {50, func(t time.Time) string { return t.Format("2006-01") }},
		} {
			t.Run(zone+"/"+unit, func(t *testing.T) {
				r := newRig(t, fmt.Sprintf(`{"quotas": [{"limit": "1/%s", "window": "fixed", "zone": %q}]}`, unit, zone))
				location, _ := time.LoadLocation(zone)
				r.add(c.count, Job{})
				got := r.run(5 * 365 * Day)
				expect.Equal(t, "jobs", len(got), c.count)
				for i := 1; i < len(got); i++ {
					last, at := r.origin.Add(got[i-1].at).In(location), r.origin.Add(got[i].at).In(location)
					if c.name(at) == c.name(last) || c.name(at.Add(-ms)) != c.name(last) {
						t.Fatalf("a start at %v follows one at %v, but is not the first instant of the next %s", at, last, unit)
					}
				}
			})
		}
	}
}

// changesNextYear returns when New York's clocks go forward and back.
func changesNextYear(t *testing.T) (forward, back time.Time) {
	t.Helper()
	location, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	return time.Date(nextYear, 7, 1, 0, 0, 0, 0, location).ZoneBounds()
}

func TestHourlyWindowsLastAnHourWhenTheClocksChange(t *testing.T) {
	r := newRig(t, `{"quotas": [{"limit": "1/h", "window": "fixed", "zone": "America/New_York"}]}`)
	forward, back := changesNextYear(t)
	for _, change := range []time.Time{forward, back} {
		r.startAt(change.Add(-90 * time.Minute))
		r.add(4, Job{})
		expect.Equal(t, "starts", r.run(Day).times(), []time.Duration{0, 30 * time.Minute, 90 * time.Minute, 150 * time.Minute})
	}
}

func TestHours(t *testing.T) {
	t.Parallel()
	forward, back := changesNextYear(t)
	winter := func(hour, minute int) time.Time {
		return time.Date(nextYear, 1, 31, hour, minute, 0, 0, forward.Location())
	}
	for name, c := range map[string]struct {
		from, to string
		at       time.Time
		wait     time.Duration
	}{
		"open":                      {"08:00", "21:00", winter(8, 0), 0},
		"before opening":            {"8:00", "21:00", winter(7, 15), 45 * time.Minute},
		"over a month's end":        {"8am", "9:00 PM", winter(21, 0), 11 * time.Hour},
		"too close to closing":      {"08:00", "21:00", winter(21, 0).Add(-5 * ms), 11*time.Hour + 5*ms},
		"before midnight":           {"22:00", "06:00", winter(23, 59), 0},
		"after midnight":            {"22:00", "06:00", winter(5, 59), 0},
		"outside a night span":      {"22:00", "06:00", winter(6, 0), 16 * time.Hour},
		"a short night":             {"08:00", "21:00", forward.Add(-5 * time.Hour), 10 * time.Hour},
		"a long night":              {"08:00", "21:00", back.Add(-5 * time.Hour), 12 * time.Hour},
		"opening in the lost hour":  {"02:30", "04:00", forward.Add(-time.Hour), time.Hour},
		"wholly in the lost hour":   {"02:10", "02:50", forward.Add(-time.Hour), 24*time.Hour + 10*time.Minute},
		"again in the doubled hour": {"01:00", "01:30", back.Add(-15 * time.Minute), 15 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fmt.Sprintf(`{"hours": {"from": %q, "to": %q, "zone": "America/New_York"}}`, c.from, c.to))
			r.startAt(c.at)
			r.add(1, Job{})
			expect.Equal(t, "start", r.run(Week).times(), []time.Duration{c.wait})
		})
	}
}
