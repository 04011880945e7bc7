// Command bench measures Spillway beside its peers. Each trial has a redis-server of
// its own, the systems take turns, and the table gives medians and ratios.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

var (
	runs    = flag.Int("runs", 5, "how often each trial is repeated")
	only    = flag.String("only", "", "a regular expression that selects trials by scenario/system")
	svg     = flag.String("plot", "", "draw arrivals on a bursty input into this SVG `file`, and do nothing else")
	profile = flag.String("profile", "", "write a CPU profile to this `file`, and print Redis's commandstats")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if *svg != "" {
		plotArrivals(*svg)
		return
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	selected := must(regexp.Compile(*only))
	fmt.Printf("| Scenario | Figure | System | Median | Range | Spillway ÷ it |\n|---|---|---|--:|--:|--:|\n")
	for _, s := range scenarios {
		systems := slices.DeleteFunc(slices.Clone(s.systems), func(sys system) bool { return !selected.MatchString(s.name + "/" + sys.name) })
		results := make([][][]figure, len(systems))
		for range min(*runs, s.mostRuns) {
			for i, sys := range systems {
				inTrial(sys, func(t *trial) { results[i] = append(results[i], s.run(t)) })
			}
		}
		report(s.name, systems, results)
	}
}

// trial is one system on a new Redis.
type trial struct {
	*server
	queue
	ctx context.Context //nolint:containedctx // It spans the trial.
}

func inTrial(sys system, run func(*trial)) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	s := startServer(ctx)
	defer s.stop()
	runtime.GC()
	run(&trial{s, sys.open(s), ctx})
	if *profile != "" {
		log.Print(must(s.rdb.Info(ctx, "commandstats", "cpu").Result()))
	}
}

type figure struct {
	name  string
	value float64
}

// report takes results by system, run and figure. Ratios are to the first system.
func report(scenario string, systems []system, results [][][]figure) {
	if len(systems) == 0 {
		return
	}
	for f, first := range results[0][0] {
		var ours float64
		for i, sys := range systems {
			var values []float64
			for _, run := range results[i] {
				values = append(values, run[f].value)
			}
			median, ratio := quantile(values, 0.5), ""
			if i == 0 {
				ours = median
			} else {
				ratio = fmt.Sprintf("%.2f", ours/median)
			}
			fmt.Printf("| %s | %s | %s | %s | %s–%s | %s |\n",
				scenario, first.name, sys.name, number(median), number(slices.Min(values)), number(slices.Max(values)), ratio)
		}
	}
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func number(value float64) string {
	if value >= 200 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.1f", value)
}

// check ends the run, since a figure measured past an error is worth nothing. The
// panic lets the trial stop its Redis.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
