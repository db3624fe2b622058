package client

import (
	"strings"
	"testing"
)

func FuzzOnlyWholeEventsAreRead(f *testing.F) {
	f.Add(":\n\nevent: tuple\ndata: {\"a\":1}\n\nevent: missed\ndata: {\"count\":2}\n\nevent: new\ndata: 1\n\nevent: tuple\ndata: {\"a\"")
	f.Add("event: end\ndata: [\n\n")
	f.Fuzz(func(t *testing.T, reply string) {
		for e := range events(strings.NewReader(reply)) {
			if e.Tuple != nil && !strings.Contains(strings.ReplaceAll(reply, "\r", ""), strings.ReplaceAll(string(e.Tuple), "\r", "")+"\n") {
				t.Errorf("the tuple %q is no whole line of %q", e.Tuple, reply)
			}
		}
	})
}
