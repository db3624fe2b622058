package demo

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// A view shows a stage, and the news of what happens on it.
type view interface {
	draw(s *stage) error
	tell(news string)
}

// A screen is the view for a terminal, of 24 rows or more. It is drawn over itself.
type screen struct {
	out  io.Writer
	news [4]string
}

func (v *screen) tell(news string) {
	copy(v.news[:], v.news[1:])
	v.news[len(v.news)-1] = time.Now().Format(time.TimeOnly) + "  " + news
}

func (v *screen) draw(s *stage) error {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+eraseLine+"\r\n", args...) }
	line("%s  %s clicks sent, %s committed and checked", bold("Spate"), comma(s.sent.Load()), comma(s.audit.through))
	line("Web UI: %s", s.Link)
	line("")
	line(bold("%-10s %11s %11s %12s"), "PAGE", "CLICKS", "EXPECTED", "REVENUE")
	for _, page := range pages {
		got, want := s.audit.got[page], s.audit.want[page]
		verdict := green("exact")
		if got != want {
			verdict = red("WRONG")
		}
		bar := strings.Repeat("█", int(70*got.Clicks/max(1, s.audit.through)))
		line("%-10s %11s %11s %12s  %s  %.24s", page, comma(got.Clicks), comma(want.Clicks), dollars(got.Cents), verdict, bar)
	}
	line("Busiest in the last 10 s: %s", busiest(s.last.countries))
	line("")
	for _, n := range s.Cluster.Nodes() {
		line("%s  %s", n.Name, describeNode(s, n.Name))
	}
	line("")
	for _, news := range v.news {
		line("%s", news)
	}
	_, err := fmt.Fprintf(v.out, "%s%s%s kill the leader   %s kill another node   %s quit%s", home, &b, bold("l"), bold("n"), bold("q"), eraseBelow)
	return err
}

func describeNode(s *stage, name string) string {
	switch {
	case s.Cluster.PID(name) == 0:
		return red("dead")
	case !s.ready(name):
		return "starting"
	}
	text := green("up") + "  " + english.Plural(s.workersOn(name), "worker", "")
	if name == s.last.status.Leader {
		text += ", " + bold("leader")
	}
	return text
}

// A journal is the view for a pipe or a file: a row a second, between the news.
type journal struct {
	out   io.Writer
	hints string
	last  time.Time
}

const journalRow = "%11s %11s %12s  %-6s  %s\n"

func (v *journal) tell(news string) { fmt.Fprintln(v.out, "  * "+news) }

func (v *journal) draw(s *stage) error {
	if v.last.IsZero() {
		v.last = time.Now()
		fmt.Fprintf(v.out, "Made-up clicks are counted by page, and each committed total is checked against the generator's.\n"+
			"Web UI: %s\nTo look closer: spate --context %s status %s\n", s.Link, s.Cluster.ContextPath(), Name)
	}
	if leader, other := s.victim(true), s.victim(false); leader != "" {
		hints := fmt.Sprintf("  kill -9 %-8d # the leader, %s\n  kill -9 %-8d # another node, %s\n", s.Cluster.PID(leader), leader, s.Cluster.PID(other), other)
		if hints != v.hints {
			v.hints = hints
			fmt.Fprintf(v.out, "\nBreak it with one of these:\n%s\n"+journalRow, hints, "SENT", "CHECKED", "REVENUE", "TOTALS", "BUSIEST IN THE LAST 10 S")
		}
	}
	if time.Since(v.last) < time.Second || v.hints == "" {
		return nil
	}
	v.last = time.Now()
	var cents uint64
	for _, t := range s.audit.got {
		cents += t.Cents
	}
	verdict := "exact"
	if !s.audit.exact() {
		verdict = "WRONG"
	}
	_, err := fmt.Fprintf(v.out, journalRow, comma(s.sent.Load()), comma(s.audit.through), dollars(cents), verdict, busiest(s.last.countries))
	return err
}

func busiest(rows []countryRow) string {
	var parts []string
	for _, row := range rows {
		parts = append(parts, row.Country+" "+comma(row.Clicks))
	}
	return strings.Join(parts, "  ")
}

func comma(n uint64) string       { return humanize.Comma(int64(n)) }
func dollars(cents uint64) string { return fmt.Sprintf("$%s.%02d", comma(cents/100), cents%100) }
