package worker

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

func TestAChannelThatIsAheadYieldsButIsNotStarved(t *testing.T) {
	in := inbox{wake: newSignal(), busy: new(atomic.Int64), lanes: map[batch.Channel]*lane{}}
	for sender, watermark := range []uint64{100, 900} {
		c := batch.Channel{Sender: meta.TaskID(sender)}
		in.put(delivery{Message: batch.Message{Channel: c, Mark: batch.Watermark, Value: watermark}}, false)
		for range 2 * maxYield {
			in.put(delivery{Message: batch.Message{Channel: c, Body: "x"}}, false)
		}
	}
	var senders []meta.TaskID
	for _, d, ok := in.take(); ok; _, d, ok = in.take() {
		if d.Mark == 0 {
			senders = append(senders, d.Sender)
		}
	}
	if first := slices.Index(senders, 1); first != maxYield+1 || len(senders) != 4*maxYield {
		t.Errorf("the batches came from %v", senders)
	}
}
