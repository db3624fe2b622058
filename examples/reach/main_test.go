package main

import (
	"strings"
	"testing"

	"github.com/spate-stream/spate/spatetest"
	"github.com/spate-stream/spate/topology"
)

func TestReachCountsEachFollowerOnce(t *testing.T) {
	kit := spatetest.Start(t, build(), "reach")
	feed := func(spout string, pairs ...string) {
		for _, pair := range pairs {
			a, b, _ := strings.Cut(pair, " ")
			kit.Feed(spout, topology.String(a), topology.String(b))
		}
	}
	feed("follows", "ann bo", "ann cy", "dee cy", "dee eli")
	feed("shares", "a ann", "a dee", "a ann", "b dee", "c bo")
	for url, want := range map[string]string{"a": `{"reach":3}`, "b": `{"reach":2}`, "c": `{"reach":0}`, "d": `{"reach":0}`} {
		if got, err := kit.Ask("reach", `{"url": "`+url+`"}`); got != want {
			t.Errorf("%s: got %s, %v; want %s", url, got, err, want)
		}
	}
	kit.Drain()
	if rows := kit.Query("sharers"); len(rows) != 3 {
		t.Errorf("the requests changed the state: %q", rows)
	}
}
