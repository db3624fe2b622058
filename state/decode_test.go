package state

import (
	"reflect"
	"testing"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/statefile"
)

func FuzzSchedule(f *testing.F) {
	s := schedule{touched: 1, tuples: 2, output: 3}
	for _, at := range []meta.Time{5, 4, 6} {
		s.set(EventTime, at)
	}
	f.Add(string(s.append(nil, EventTime)))
	f.Fuzz(func(t *testing.T, data string) {
		var first, second schedule
		if first.decode(data, EventTime) != nil {
			return
		}
		if err := second.decode(string(first.append(nil, EventTime)), EventTime); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func FuzzBatch(f *testing.F) {
	f.Add(batchID("LANE", 7), string(appendRow(statefile.AppendCounted(nil, "state"), []byte("row"), source{"in/default", "\x81"})))
	f.Fuzz(func(t *testing.T, id, value string) {
		if b, sources, err := decodeBatch(statefile.Record[string]{Key: id, Value: value}, true); err == nil && len(b.Rows) != len(sources) {
			t.Errorf("%d rows have %d sources", len(b.Rows), len(sources))
		}
	})
}
