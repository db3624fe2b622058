package api

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzNoLineForgesAnEvent(f *testing.F) {
	for _, seed := range []string{"{\"a\":1}\n12\n", "{}\revent: end\r\r\n", "{}\n\nevent: end\ndata: {}\n\n", "{\"cut"} {
		f.Add(seed)
	}
	allowed := regexp.MustCompile(`^(event: tuple\ndata: \{[^\r\n]*\n\n|event: missed\ndata: \{"worker":3(,"count":\d+)?\}\n\n)+$`)
	f.Fuzz(func(t *testing.T, lines string) {
		translate(strings.NewReader(lines), 3, func(events []byte) {
			if !allowed.Match(events) {
				t.Errorf("%q became %q", lines, events)
			}
		})
	})
}
