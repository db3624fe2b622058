package consensus

import (
	"testing"
	"time"
)

func TestHeartbeatsAreSpacedOutOnlyWhileTheyArePrompt(t *testing.T) {
	var p pacer
	start := time.Unix(1e9, 0)
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
	for _, beat := range []struct{ ready, due, answered int }{
		{0, 0, 1}, {30, 100, 101}, {140, 200, 280}, {310, 310, 311}, {10_270, 10_270, 10_271}, {10_296, 10_300, 10_301},
	} {
		due := p.due("b", at(beat.ready))
		if !due.Equal(at(beat.due)) {
			t.Fatalf("%+v was due after %s", beat, due.Sub(start))
		}
		p.sent("b", due, at(beat.answered))
	}
}
