package main

import (
	"image/color"
	"os"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	plotRate = 200
	plotSpan = 10 * time.Second
	plotStep = 100 * time.Millisecond
)

// plotArrivals draws one panel for each system, all given the same input.
func plotArrivals(path string) {
	var panels [][]*plot.Plot
	for _, sys := range []system{spillway, unlimited, blocking, retrying} {
		inTrial(sys, func(t *trial) { panels = append(panels, []*plot.Plot{panel(sys.name, bursty(t))}) })
	}
	panels[len(panels)-1][0].X.Label.Text = "seconds"
	canvas := vgsvg.New(8*vg.Inch, 6*vg.Inch)
	for i, row := range plot.Align(panels, draw.Tiles{Rows: len(panels), Cols: 1}, draw.New(canvas)) {
		panels[i][0].Draw(row[0])
	}
	file := must(os.Create(path))
	must(canvas.WriteTo(file))
	check(file.Close())
}

// bursty offers 600 jobs at 1 s, 200 at 5 s and 400 at 7 s, and counts the starts in
// each step.
func bursty(t *trial) plotter.XYs {
	t.limit(t.ctx, plotRate)
	seen, began := &recorder{}, time.Now()
	stop := t.work(t.ctx, seen.note)
	for _, burst := range []struct {
		at   time.Duration
		jobs int
	}{{time.Second, 600}, {5 * time.Second, 200}, {7 * time.Second, 400}, {plotSpan, 0}} {
		time.Sleep(burst.at - time.Since(began))
		t.addMany(t.ctx, burst.jobs, someTenants)
	}
	stop()
	points := make(plotter.XYs, plotSpan/plotStep+1)
	for i := range points {
		points[i].X = float64(i) * plotStep.Seconds()
	}
	for _, at := range seen.times {
		points[min(at.Sub(began), plotSpan)/plotStep].Y++
	}
	return points
}

func panel(name string, points plotter.XYs) *plot.Plot {
	p, starts := plot.New(), must(plotter.NewLine(points))
	p.Title.Text, p.Y.Label.Text = name, "starts per 100 ms"
	starts.StepStyle, starts.FillColor, starts.Width = plotter.PostStep, color.RGBA{R: 70, G: 130, B: 200, A: 255}, 0
	limit := plotter.NewFunction(func(float64) float64 { return plotRate * plotStep.Seconds() })
	limit.Color, limit.Dashes = color.RGBA{R: 200, A: 255}, []vg.Length{4, 3}
	p.Add(starts, limit)
	p.Y.Max = max(p.Y.Max, 40)
	return p
}
