package chart

import (
	"fmt"
	"strings"
	"testing"
)

// drawn returns the texts and the paths of the shapes that have a class.
func drawn(d Drawing, class string) (found []string) {
	for _, s := range d.Shapes {
		if strings.HasPrefix(s.Class, class) {
			found = append(found, s.Text+strings.ReplaceAll(s.Path, "\n", " "))
		}
	}
	return found
}

func TestAChartHasRoundTicksBrokenLinesAndItsBands(t *testing.T) {
	d, err := Chart{
		Width: 400, Height: 150, To: 60, Gap: 5, Time: Seconds, Value: Rate,
		Series: [][]Point{{{0, 0}, {5, 1400}, {60, 0}}, nil},
		Bands:  []Band{{-9, -1, "long ago"}, {-1, 60, "<b>"}},
	}.Draw()
	if err != nil {
		t.Fatal(err)
	}
	p := d.Plot
	for class, want := range map[string]string{
		"axis text":   "[0 s 15 s 30 s 45 s 0/s 500/s 1K/s 1.5K/s]",
		"band text":   "[<b>]",
		"band stroke": fmt.Sprintf("[M %d %d L %[1]d %[3]d L %d %[3]d]", p.Left, p.Bottom, p.Top, p.Right),
		"s1":          "[]",
	} {
		if got := fmt.Sprint(drawn(d, class)); got != want {
			t.Errorf("%s: got %s, want %s", class, got, want)
		}
	}
	if lines := drawn(d, "s0 stroke"); len(lines) != 2 || lines[1] != fmt.Sprintf("M %d %d L %[1]d %[2]d", p.Right, p.Bottom) {
		t.Errorf("want a line and then a dot in the corner of %+v, and got %q", p, lines)
	}
}

func TestAChartOfNothingHasAxes(t *testing.T) {
	d, err := Chart{Width: 100, Height: 100, From: 1, To: 2, Time: Seconds, Value: Seconds}.Draw()
	if got := fmt.Sprint(drawn(d, "axis text")); err != nil || !strings.HasSuffix(got, "0 s 500 ms 1 s]") {
		t.Errorf("got %s, %v", got, err)
	}
}
