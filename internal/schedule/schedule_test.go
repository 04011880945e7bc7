package schedule

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-queue/spillway/internal/expect"
	"github.com/spillway-queue/spillway/internal/redistest"
	"github.com/spillway-queue/spillway/shaper"
)

func TestMain(m *testing.M) { os.Exit(redistest.Run(m)) }

var policy = shaper.Policy{Type: "t"}

func setUp(t *testing.T) (client *shaper.Client, ticks func(layout, zone string) string) {
	t.Helper()
	client, err := shaper.NewClient(redistest.Client(t), shaper.Config{Prefix: redistest.Prefix()})
	expect.OK(t, err)
	expect.OK(t, client.Declare(t.Context(), "q", policy))
	return client, func(layout, zone string) string {
		location, err := time.LoadLocation(zone)
		expect.OK(t, err)
		page, err := client.List(t.Context(), "q", shaper.Filter{State: shaper.Scheduled})
		expect.OK(t, err)
		var times []string
		for _, job := range page.Jobs {
			times = append(times, job.RunAt.In(location).Format(layout))
		}
		return strings.Join(times, ", ")
	}
}

func hire(t *testing.T, c Config) *Schedule {
	t.Helper()
	c.Payload = cmp.Or(c.Payload, "{}")
	s, err := New("s", "q", policy, c)
	expect.OK(t, err)
	return s
}

// at is a time in a year far enough ahead for the jobs to stay scheduled. Its clocks
// change on 9 March and 2 November in New York, and on 6 April on Lord Howe Island.
func at(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse("2006 Jan 2 15:04", "2070 "+text)
	expect.OK(t, err)
	return parsed
}

func TestThreeWorkersMakeOneJobPerTickOverDaylightSaving(t *testing.T) {
	t.Parallel()
	const york = "America/New_York"
	for _, c := range []struct{ cron, zone, from, to, want string }{
		{"30 2 * * *", york, "Mar 8 00:00", "Mar 11 00:00", "8 02:30 -0500, 9 03:00 -0400, 10 02:30 -0400"},
		{"30 1 * * *", york, "Nov 1 00:00", "Nov 4 00:00", "1 01:30 -0400, 2 01:30 -0400, 3 01:30 -0500"},
		{"0 9 * * SAT,sun", york, "Nov 1 00:00", "Nov 4 00:00", "1 09:00 -0400, 2 09:00 -0500"},
		{"30 * * * *", york, "Mar 9 06:00", "Mar 9 09:00", "9 01:30 -0500, 9 03:30 -0400, 9 04:30 -0400"},
		{"30 * * * *", york, "Nov 2 05:00", "Nov 2 08:00", "2 01:30 -0400, 2 01:30 -0500, 2 02:30 -0500"},
		{"45 1 * * *", "Australia/Lord_Howe", "Apr 5 00:00", "Apr 7 00:00", "6 01:45 +1100, 7 01:45 +1030"},
		{"@every 8h", "", "Jan 1 01:00", "Jan 2 01:00", "1 08:00 +0000, 1 16:00 +0000, 2 00:00 +0000"},
	} {
		t.Run(c.cron+" "+c.from, func(t *testing.T) {
			t.Parallel()
			client, ticks := setUp(t)
			for i, payload := range []string{"1", "1", "2"} { // the third has a newer config
				worker := hire(t, Config{Cron: c.cron, Zone: c.zone, Payload: payload})
				for now := at(t, c.from).Add(time.Duration(i) * 7 * time.Second); now.Before(at(t, c.to)); now = now.Add(45 * time.Second) {
					expect.OK(t, worker.step(t.Context(), client, now))
				}
				expect.Equal(t, "ticks", ticks("2 15:04 -0700", c.zone), c.want)
			}
		})
	}
}

func TestOfMissedTicksOnlyTheLatestRunsAndOnlyWithinCatchUp(t *testing.T) {
	t.Parallel()
	for catchUp, want := range map[time.Duration]string{0: "", 10 * time.Minute: "", 12 * time.Hour: "09:00"} {
		client, ticks := setUp(t)
		expect.OK(t, hire(t, Config{Cron: "@hourly", CatchUp: catchUp}).step(t.Context(), client, at(t, "Jan 1 09:20")))
		expect.Equal(t, catchUp.String(), ticks("15:04", ""), want)
	}
}

func TestATickIsTriedAgainThroughAnOutage(t *testing.T) {
	t.Parallel()
	client, ticks := setUp(t)
	worker, tick := hire(t, Config{Cron: "@hourly", TTL: time.Minute}), at(t, "Jan 1 09:00")
	cut, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Error(t, worker.step(cut, client, tick), context.Canceled, "")
	expect.OK(t, worker.step(t.Context(), client, tick.Add(30*time.Second)))
	expect.Equal(t, "ticks", ticks("15:04", ""), "09:00")
	job, err := client.Job(t.Context(), "q", "schedule:s:2070-01-01T09:00:00Z")
	expect.OK(t, err)
	expect.Equal(t, "ttl", job.ExpiresAt.Sub(tick), time.Minute)
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]Config{
		`cron: is ""`:                 {},
		`cron: is "0 25 * * *", want`: {Cron: "0 25 * * *"},
		"a date that never comes":     {Cron: "0 0 30 2 *"},
		"belongs under zone":          {Cron: "TZ=UTC"},
		`zone: is "Mars"`:             {Cron: "@daily", Zone: "Mars"},
		"a retention of 2881min":      {Cron: "@daily", CatchUp: 48 * time.Hour},
		"payload: is missing":         {Cron: "@daily"},
		"payload.to":                  {Cron: "@daily", Type: "sms", Payload: `{"to": "1", "body": "b"}`},
	} {
		_, err := New("s", "q", policy, c)
		expect.Error(t, err, nil, want)
	}
}

func FuzzCron(f *testing.F) {
	for seed := range slices.Values([]string{"30 2 * * *", "*/5 * * * * *", "@every 1h", "0 0 29 2 *"}) {
		f.Add(seed)
	}
	zone, err := time.LoadLocation("America/Sao_Paulo")
	expect.OK(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		after := time.Date(2018, 11, 3, 12, 0, 0, 0, time.UTC) // before a midnight that was skipped
		if next, err := parseCron(text, zone); err == nil && !next(after).After(after) {
			t.Errorf("%q ticks at %s", text, next(after))
		}
	})
}
