// Package chart draws series against time, for the web UI and for the page of `spate chaos`.
//
// A drawing has no colours. A page gives them to these classes: axis, grid, band, s0, s1
// and so on, each with one of stroke, fill and text.
package chart

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-analyze/charts/chartdraw"
)

// A Chart has times in seconds, and values that are not negative.
type Chart struct {
	Width, Height int
	From, To      float64
	// Series are drawn with the first on top, and filled.
	Series [][]Point
	// A line breaks between points that are further apart than Gap, unless that is 0.
	Gap   float64
	Bands []Band
	// Time and Value label the axes.
	Time, Value func(float64) string
}

// A Point is a value at a time.
type Point struct{ Time, Value float64 }

// A Band marks a span of time.
type Band struct {
	From, To float64
	Label    string
}

// A Drawing is SVG as data, so that no page has to take it as markup.
type Drawing struct {
	Shapes []Shape `json:"shapes" xml:",any"`
	// Plot is the part within the axes.
	Plot Box `json:"plot" xml:"-"`
}

// A Shape is a path, or else a text.
type Shape struct {
	Class string `json:"class" xml:"class,attr"`
	Path  string `json:"path,omitempty" xml:"d,attr"`
	Text  string `json:"text,omitempty" xml:",chardata"`
	X     int    `json:"x,omitempty" xml:"x,attr"`
	Y     int    `json:"y,omitempty" xml:"y,attr"`
}

// A Box is in pixels.
type Box struct {
	Left   int `json:"left"`
	Right  int `json:"right"`
	Top    int `json:"top"`
	Bottom int `json:"bottom"`
}

const (
	// fontSize is in points, and is only for measuring. Pages use 11 pixels.
	fontSize = 9
	// timeSpacing is the least distance between labels of time, in pixels.
	timeSpacing = 84
	// headroom keeps a line off the top of its plot.
	headroom = 1.05
)

// Draw needs From to be before To.
func (c Chart) Draw() (d Drawing, err error) {
	times, values := c.timeAxis(), c.valueAxis()
	var series []chartdraw.Series
	add := func(class string, filled bool, points ...Point) {
		s := chartdraw.ContinuousSeries{Style: chartdraw.Style{ClassName: class}}
		if filled {
			s.Style.FillColor = chartdraw.ColorBlack
		}
		for _, p := range points {
			s.XValues, s.YValues = append(s.XValues, min(max(p.Time, c.From), c.To)), append(s.YValues, p.Value)
		}
		series = append(series, s)
	}
	// The library's own grid lines take no class.
	for _, v := range values.ticks {
		add("grid", false, Point{c.From, v.Value}, Point{c.To, v.Value})
	}
	bands := slices.DeleteFunc(slices.Clone(c.Bands), func(b Band) bool { return b.To < c.From || b.From > c.To })
	for _, b := range bands {
		add("band", true, Point{b.From, 0}, Point{b.From, values.Max}, Point{b.To, values.Max})
	}
	for i, points := range slices.Backward(c.Series) {
		for len(points) > 0 {
			n := 1
			for n < len(points) && (c.Gap == 0 || points[n].Time-points[n-1].Time <= c.Gap) {
				n++
			}
			// A point that stands alone shows only as a line to itself.
			add(fmt.Sprint("s", i), i == 0, append(points[:n:n], points[n-1])...)
			points = points[n:]
		}
	}

	axes := chartdraw.Style{ClassName: "axis", FontStyle: chartdraw.FontStyle{FontSize: fontSize}}
	var svg bytes.Buffer
	err = chartdraw.Chart{
		Width: c.Width, Height: c.Height, Series: series,
		Background: chartdraw.Style{ClassName: "blank", Padding: chartdraw.Box{Top: 14, Left: 12, Right: 16, Bottom: 10, IsSet: true}},
		Canvas:     chartdraw.Style{ClassName: "blank"},
		XAxis:      chartdraw.XAxis{Style: axes, Range: times, GridMajorStyle: chartdraw.Hidden(), GridMinorStyle: chartdraw.Hidden()},
		YAxis: chartdraw.YAxis{
			Style: axes, Range: values, AxisType: chartdraw.YAxisSecondary, // That is the left.
			Zero: chartdraw.GridLine{Style: chartdraw.Hidden()}, GridMajorStyle: chartdraw.Hidden(), GridMinorStyle: chartdraw.Hidden(),
		},
		YAxisSecondary: chartdraw.HideYAxis(),
		Elements: []chartdraw.Renderable{func(r chartdraw.Renderer, plot chartdraw.Box, style chartdraw.Style) {
			d.Plot = Box{plot.Left, plot.Right, plot.Top, plot.Bottom}
			style.ClassName, style.FontSize = "band", fontSize
			free := 0
			for _, b := range bands {
				width := chartdraw.Draw.MeasureText(r, b.Label, style).Width()
				if x := min(plot.Left+times.Translate(max(b.From, c.From)), plot.Right-width); x >= free {
					chartdraw.Draw.Text(r, b.Label, x, plot.Top-5, style)
					free = x + width + 4
				}
			}
		}},
	}.Render(chartdraw.SVG, &svg)
	if err != nil {
		return d, err
	}
	err = xml.Unmarshal(svg.Bytes(), &d)
	d.Shapes = slices.DeleteFunc(d.Shapes, func(s Shape) bool { return strings.HasPrefix(s.Class, "blank") })
	return d, err
}

// An axis has its ticks at round numbers, which the library's own are not.
type axis struct {
	chartdraw.ContinuousRange
	ticks []chartdraw.Tick
}

func (a *axis) GetTicks(chartdraw.ValueFormatter) []chartdraw.Tick { return a.ticks }

func newAxis(from, to, step float64, label func(float64) string) *axis {
	a := &axis{ContinuousRange: chartdraw.ContinuousRange{Min: from, Max: to}}
	for n := math.Ceil(from / step); n*step <= to; n++ {
		a.ticks = append(a.ticks, chartdraw.Tick{Value: n * step, Label: label(n * step)})
	}
	return a
}

func (c Chart) timeAxis() *axis {
	pixel := (c.To - c.From) / float64(c.Width)
	a := newAxis(c.From, c.To, firstFrom(timeSpacing*pixel, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600), c.Time)
	// A label that stuck out would narrow the plot as it went by.
	a.ticks = slices.DeleteFunc(a.ticks, func(t chartdraw.Tick) bool { return c.To-t.Value < pixel*timeSpacing/2 })
	return a
}

func (c Chart) valueAxis() *axis {
	var most float64
	for _, p := range slices.Concat(c.Series...) {
		most = max(most, headroom*p.Value)
	}
	if most == 0 {
		most = 1
	}
	power := math.Pow(10, math.Floor(math.Log10(most/4)))
	step := power * firstFrom(most/4/power, 1, 2, 5, 10)
	return newAxis(0, step*math.Ceil(most/step), step, c.Value)
}

// firstFrom returns the first step that is at least x, or x if none is.
func firstFrom(x float64, steps ...float64) float64 {
	if i, _ := slices.BinarySearch(steps, x); i < len(steps) {
		return steps[i]
	}
	return x
}
