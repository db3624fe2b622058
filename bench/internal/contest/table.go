package contest

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// Print writes the results as a Markdown table of medians, each with its range.
func Print(w io.Writer, results []Result) {
	fmt.Fprintln(w, "| Row | Work | Unit | Spate | Beside | Ratio | Target | Met |")
	fmt.Fprintln(w, "|"+strings.Repeat(" --- |", 8))
	for _, r := range results {
		var peer, ratio string
		if r.Peer != nil {
			peer = r.Peer.Name + ": " + r.peer.String()
			if !r.Failed() {
				ratio = fmt.Sprintf("%.2fx", r.ratio())
			}
		}
		cells := []string{"`" + r.Name + "`", r.Title, string(r.Unit), r.spate.String(), peer, ratio, r.target(), r.verdict()}
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
}

func (r Result) target() string {
	switch {
	case r.Target == 0:
		return ""
	case r.Peer != nil:
		return number(r.Target) + "x"
	case r.Unit.isRate():
		return number(r.Target)
	}
	return "under " + number(r.Target)
}

func (r Result) verdict() string {
	switch {
	case r.Failed() || r.Target == 0:
		return ""
	case r.Missed():
		return "**no**"
	}
	return "yes"
}

func (f figures) String() string {
	switch n := len(f.sorted); {
	case f.err != nil:
		reason, _, _ := strings.Cut(f.err.Error(), "\n")
		return "not measured (" + strings.ReplaceAll(reason, "|", `\|`) + ")"
	case n > 1:
		return fmt.Sprintf("%s (%s-%s)", number(f.median()), number(f.sorted[0]), number(f.sorted[n-1]))
	}
	return number(f.median())
}

func (s Sample) String() string {
	var parts []string
	for _, unit := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, number(s[unit])+" "+string(unit))
	}
	return strings.Join(parts, ", ")
}

// number shows three digits, or all those before the point.
func number(x float64) string {
	if x >= 100 {
		return humanize.Comma(int64(x + 0.5))
	}
	return fmt.Sprintf("%.3g", x)
}
