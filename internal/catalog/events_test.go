package catalog

import (
	"fmt"
	"testing"

	"github.com/spate-stream/spate/client"
)

func TestNeitherACrashLoopNorTheLongGoneFillTheHistory(t *testing.T) {
	var s State
	record := func(topology string, events int) {
		for range events {
			s.record(client.Event{Topology: topology})
		}
	}
	for i := range MaxEvents {
		record(fmt.Sprint("job-", i), 2)
	}
	record("orders", 20)
	record("looping", 2*MaxEvents)
	expectEqual(t, "the events", len(s.Events), MaxEvents)
	expectEqual(t, "those of orders", len(EventsOf(s.Events, "orders")), 20)
	expectEqual(t, "those of the loop", len(EventsOf(s.Events, "looping")), fairShare)
	expectEqual(t, "the latest", s.Events[MaxEvents-1].Seq, s.LastEvent)
}
