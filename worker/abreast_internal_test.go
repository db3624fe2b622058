package worker

import (
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

func TestASpoutWaitsOnlyForOneThatIsBehindAndInABacklog(t *testing.T) {
	now := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		reached meta.Time
		ago     time.Duration
		want    bool
	}{
		"behind":         {99, 0, true},
		"abreast":        {100, 0, false},
		"behind, silent": {99, 2 * backlogFor, false},
	} {
		var other stride
		other.reached.Store(uint64(c.reached))
		other.stepped.Store(uint64(meta.TimeOf(now.Add(-c.ago))))
		if s := (&stride{others: []*stride{new(stride), &other}}); s.leads(100, now) != c.want {
			t.Errorf("%s: got %v", name, !c.want)
		}
	}
}
