// Ctr is what S4 was made for: it joins clicks to the ads that were served, drops
// the users who click like bots, and keeps the click-through rate of each query and
// ad. Its input is three hours of made-up traffic.
//
//	go run ./examples/ctr
//
// On a cluster, `spate query ctr rates` shows the rates so far.
package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/join"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

const (
	// patience is how long after a serve its click still counts.
	patience = 10 * time.Minute
	// A user is a bot during any hour in which they click more than botClicks ads.
	botClicks = 20
)

func main() { spate.Main(ctr(os.Stdout)) }

func ctr(w io.Writer) *topology.Topology {
	t := topology.New("ctr")
	serves := t.Spout("serves", generate(emitServe)).Emits("id", "user", "query", "ad", "time").EventTime("time", 0)
	clicks := t.Spout("clicks", generate(emitClick)).Emits("id", "clicked").EventTime("clicked", maxThought)

	// Each serve comes out once, with its click or with null for clicked.
	single := t.Bolt("single", window.Dedupe(patience)).ByFields(clicks, "id")
	views := t.Bolt("views", join.Left(join.Between(0, patience))).ByFields(serves, "id").ByFields(single, "id").Parallelism(2)

	// Each view waits for the end of its hour, when its user's clicks are known.
	users := t.Bolt("users", window.Aggregate(window.Tumbling(time.Hour), aggregate.CountOf("clicked").As("user_clicks"))).
		ByFields(views, "user").Parallelism(2)
	judged := t.Bolt("judged", join.Inner(join.SameWindow(time.Hour))).ByFields(views, "user").ByFields(users, "user").Parallelism(2)
	human := t.Bolt("human", topology.Func(dropBots)).Emits("query", "ad", "clicks").None(judged)

	rates := t.Bolt("rates", window.Aggregate(window.Running(),
		aggregate.Count().As("serves"), aggregate.Sum("clicks").As("clicks"), aggregate.Mean("clicks").As("ctr"),
	)).ByFields(human, "query", "ad").Parallelism(2)

	t.Bolt("report", report(w)).Global(rates)
	return t
}

func dropBots(in *topology.Tuple, out *topology.Emitter) error {
	clicks := 1
	if in.Value("clicked").IsNull() {
		clicks = 0
	}
	if in.Int("user_clicks") <= botClicks {
		out.Emit(in.Value("query"), in.Value("ad"), topology.Int(clicks))
	}
	return nil
}

// report prints the last rate of each query and ad at the end of the input.
func report(w io.Writer) topology.Bolt {
	return state.Element[map[string]string]{
		Create: func(_ *state.Key, lines *map[string]string) error {
			*lines = map[string]string{}
			return nil
		},
		Execute: func(_ *state.Key, lines *map[string]string, in *topology.Tuple, _ *topology.Emitter) error {
			pair := fmt.Sprintf("%-10s %-8s", in.String("query"), in.String("ad"))
			(*lines)[pair] = fmt.Sprintf("%s %5d serves %4d clicks %5.1f%%\n", pair, in.Int("serves"), in.Int("clicks"), 100*in.Float("ctr"))
			return nil
		},
		Finish: func(_ *state.Key, lines *map[string]string, _ *topology.Emitter) error {
			_, err := io.WriteString(w, strings.Join(slices.Sorted(maps.Values(*lines)), ""))
			return err
		},
	}.Keyless()
}
