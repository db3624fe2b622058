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

// A figure has a line through the commits, over a band for each fault.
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
	if len(r.timeline.released) == 0 {
		return nil
	}
	// The curves end with the last commit, unless the next never came.
	commits := append(curve{{time: r.timeline.released[0].time}}, r.timeline.committed...)
	if r.Stall != "" {
		commits = append(commits, step{r.ended, commits[len(commits)-1].count})
	}
	return []figure{
		{"Throughput", "Records committed a second. The input is paced, so this is not the top speed.", r.chart(chart.Rate, r.throughput(commits))},
		{"Latency", "How long the oldest record has waited for its commit, which comes about once a second.", r.chart(chart.Seconds, r.latency(commits))},
	}
}

func (r *Report) point(t time.Time, value float64) chart.Point {
	return chart.Point{Time: t.Sub(r.timeline.released[0].time).Seconds(), Value: value}
}

// throughput spreads each commit over the time since the one before or, if that was too
// long ago to be the previous checkpoint, over a checkpoint's time.
func (r *Report) throughput(commits curve) (line []chart.Point) {
	const checkpoint = time.Second
	for i, commit := range commits[1:] {
		from := commits[i].time
		if commit.time.Sub(from) > checkpoint*3/2 {
			from = commit.time.Add(-checkpoint)
			line = append(line, r.point(commits[i].time, 0), r.point(from, 0))
		}
		rate := float64(commit.count-commits[i].count) / max(commit.time.Sub(from), poll).Seconds()
		line = append(line, r.point(from, rate), r.point(commit.time, rate))
	}
	return line
}

func (r *Report) latency(commits curve) (line []chart.Point) {
	for i, commit := range commits[1:] {
		oldest := r.timeline.released.reached(commits[i].count + 1)
		line = append(line, r.point(commits[i].time, max(0, commits[i].time.Sub(oldest).Seconds())))
		if oldest.After(commits[i].time) && oldest.Before(commit.time) {
			line = append(line, r.point(oldest, 0))
		}
		line = append(line, r.point(commit.time, max(0, commit.time.Sub(oldest).Seconds())))
	}
	return line
}

func (r *Report) chart(unit func(float64) string, line []chart.Point) chart.Chart {
	at := func(t time.Time) float64 { return r.point(t, 0).Time }
	c := chart.Chart{Width: 960, Height: 200, To: 1, Series: [][]chart.Point{line}, Time: chart.Seconds, Value: unit}
	for _, p := range line {
		c.To = max(c.To, p.Time)
	}
	for i, f := range r.Faults {
		band := chart.Band{From: at(f.Began), To: at(f.Began.Add(f.Recovery)), Label: strconv.Itoa(i + 1)}
		if f.Fatal {
			band.To = at(r.ended)
		}
		c.Bands, c.To = append(c.Bands, band), max(c.To, at(f.Healed))
	}
	return c
}
