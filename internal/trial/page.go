package trial

import (
	_ "embed" // For the page.
	"html/template"
	"io"
	"strconv"
	"time"

	"github.com/spate-stream/spate/internal/ui/chart"
)

//go:embed page.html
var pageText string

// A figure has a step for each commit, over a band for each fault.
type figure struct {
	Title, About string
	chart.Chart
}

// WriteHTML writes the report as a page that needs no other file, and has no script.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("").Funcs(template.FuncMap{"commas": commas, "nth": func(i int) int { return i + 1 }}).Parse(pageText)
	if err != nil {
		return err
	}
	verdict, reason := r.Verdict()
	return page.Execute(w, struct {
		*Report
		Verdict Verdict
		Reason  string
		Figures []figure
	}{r, verdict, reason, r.figures()})
}

func (r *Report) figures() []figure {
	released := r.timeline.released
	if len(released) == 0 {
		return nil
	}
	return []figure{{
		"Throughput", "Records committed a second. The input is paced, so this is not the topology's top speed.",
		r.chart(chart.Rate, func(before, commit step, span time.Duration) float64 {
			return float64(commit.count-before.count) / span.Seconds()
		}),
	}, {
		"Latency", "How long the oldest record of each commit had waited for it.",
		r.chart(chart.Seconds, func(before, commit step, _ time.Duration) float64 {
			return max(0, commit.time.Sub(released.reached(before.count+1)).Seconds())
		}),
	}}
}

// chart plots a value for each commit, as a step that reaches back to the one before.
// If that is too long ago to have been the previous checkpoint, nothing lies between.
func (r *Report) chart(unit func(float64) string, value func(before, commit step, span time.Duration) float64) chart.Chart {
	const checkpoint = time.Second
	start := r.timeline.released[0].time
	at := func(t time.Time) float64 { return t.Sub(start).Seconds() }
	c := chart.Chart{Width: 960, Height: 200, To: 1, Time: chart.Seconds, Value: unit}
	var line []chart.Point
	level := func(from, to time.Time, value float64) {
		line = append(line, chart.Point{Time: at(from), Value: value}, chart.Point{Time: at(to), Value: value})
	}
	before := step{time: start}
	for _, commit := range r.timeline.committed {
		from := before.time
		if commit.time.Sub(from) > checkpoint*3/2 {
			from = commit.time.Add(-checkpoint)
			level(before.time, from, 0)
		}
		level(from, commit.time, value(before, commit, max(commit.time.Sub(from), poll)))
		before = commit
	}
	if c.To = max(c.To, at(before.time)); r.Stall != "" {
		level(before.time, r.ended, 0)
		c.To = max(c.To, at(r.ended))
	}
	for i, f := range r.Faults {
		band := chart.Band{From: at(f.Began), To: at(f.Began.Add(f.Recovery)), Label: strconv.Itoa(i + 1)}
		if f.Fatal {
			band.To = at(r.ended)
		}
		c.Bands, c.To = append(c.Bands, band), max(c.To, at(f.Healed))
	}
	c.Series = [][]chart.Point{line}
	return c
}
