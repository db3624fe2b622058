// Trending is Storm's rolling top N: every minute, the three tags that were posted
// most in the last five. Its input is an hour of made-up posts.
//
//	go run ./examples/trending
package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

func main() { spate.Main(trending(os.Stdout)) }

func trending(w io.Writer) *topology.Topology {
	t := topology.New("trending")
	posts := t.Spout("posts", topology.Seekable(generate)).Emits("tag", "time").EventTime("time", maxDelay)

	counts := t.Bolt("counts", window.Aggregate(window.Sliding(5*time.Minute, time.Minute), aggregate.Count())).
		ByFields(posts, "tag").Parallelism(4)

	top := t.Bolt("top", window.Top(window.Upstream(), window.Rank{N: 3, By: "count"})).Global(counts)

	t.Bolt("print", topology.Func(func(in *topology.Tuple, _ *topology.Emitter) error {
		_, err := fmt.Fprintf(w, "%s  %d. %-10s %5d\n", in.Time("window_end").Format("15:04"), in.Int("rank"), in.String("tag"), in.Int("count"))
		return err
	})).Global(top)
	return t
}
