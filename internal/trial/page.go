package trial

import (
	_ "embed" // For the page.
	"html/template"
	"io"
	"math"
	"time"

	"github.com/dustin/go-humanize"
)

//go:embed page.html
var pageText string

// A plot's size, in the units of the page's drawings.
const plotWidth, plotHeight = 860, 150

// A chart has a bar for each commit, over a band for each fault.
type chart struct {
	Title, About string
	Bars, Faults []box
	X, Y         []tick
}

type box struct {
	X, Y, Width, Height float64
	Label               string
}

type tick struct {
	At    float64
	Label string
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
		Charts  []chart
	}{r, verdict, reason, r.charts()})
}

func (r *Report) charts() []chart {
	released := r.timeline.released
	if len(released) == 0 || len(r.timeline.committed) == 0 {
		return nil
	}
	return []chart{
		r.chart("Throughput", "Records committed a second. The input is paced, so this is not the topology's top speed.", "/s",
			func(before, commit step, span time.Duration) float64 {
				return float64(commit.count-before.count) / span.Seconds()
			}),
		r.chart("Latency", "How long the oldest record of each commit had waited for it.", " s",
			func(before, commit step, _ time.Duration) float64 {
				return max(0, commit.time.Sub(released.reached(before.count+1)).Seconds())
			}),
	}
}

// chart plots a value for each commit, whose bar reaches back to the one before, or a second.
func (r *Report) chart(title, about, unit string, value func(before, commit step, span time.Duration) float64) chart {
	commits, start := r.timeline.committed, r.timeline.released[0].time
	end := commits[len(commits)-1].time
	for _, f := range r.Faults {
		if f.Healed.After(end) {
			end = f.Healed
		}
	}
	length := max(end.Sub(start).Seconds(), 1)
	x := func(t time.Time) float64 { return math.Round(10*plotWidth*t.Sub(start).Seconds()/length) / 10 }
	c := chart{Title: title, About: about}
	top, before := 1e-3, step{time: start}
	for _, commit := range commits {
		span := min(max(commit.time.Sub(before.time), poll), time.Second)
		left, v := x(commit.time.Add(-span)), value(before, commit, span)
		c.Bars = append(c.Bars, box{X: left, Width: max(x(commit.time)-left-1, 1), Height: v, Label: decimal(v, 1) + unit})
		top, before = max(top, v), commit
	}
	rise := roundUp(top / 4)
	top = rise * math.Ceil(top/rise)
	for i := range c.Bars {
		bar := &c.Bars[i]
		bar.Height *= plotHeight / top
		bar.Y = plotHeight - bar.Height
	}
	for v := 0.0; v < top+rise/2; v += rise {
		c.Y = append(c.Y, tick{plotHeight * (1 - v/top), decimal(v, 3) + unit})
	}
	for s := 0.0; s <= length; s += roundUp(length / 10) {
		c.X = append(c.X, tick{plotWidth * s / length, decimal(s, 1) + " s"})
	}
	for _, f := range r.Faults {
		c.Faults = append(c.Faults, box{X: x(f.Began), Width: x(f.Began.Add(f.Recovery)) - x(f.Began), Height: plotHeight, Label: f.What()})
	}
	return c
}

// decimal writes x with at most so many places.
func decimal(x float64, places int) string {
	return humanize.Commaf(math.Round(x*math.Pow10(places)) / math.Pow10(places))
}

// roundUp returns the next number that is 1, 2 or 5 times a power of ten.
func roundUp(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, m := range []float64{1, 2, 5} {
		if m*power >= x {
			return m * power
		}
	}
	return 10 * power
}
