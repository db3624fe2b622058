// Reach answers, on request, how many people a link has reached: the distinct
// followers of everyone who shared it. Each request fans out over managed state.
//
//	spate submit ./examples/reach
//	echo '{"user": "ann", "follower": "bo"}' | spate send reach follows
//	echo '{"url": "example.com", "user": "ann"}' | spate send reach shares
//	spate ask reach reach '{"url": "example.com"}'
package main

import (
	"slices"

	"github.com/spate-stream/spate"
	"github.com/spate-stream/spate/drpc"
	"github.com/spate-stream/spate/state"
	"github.com/spate-stream/spate/topology"
)

func main() { spate.Main(build()) }

func build() *topology.Topology {
	t := topology.New("reach")
	shares := t.Spout("shares", topology.HTTP{}).Emits("url", "user")
	follows := t.Spout("follows", topology.HTTP{}).Emits("user", "follower")
	reach := drpc.New(t, "reach", "url")

	sharers := t.Bolt("sharers", names("shares", "user", askSharers)).ByFields(shares, "url").ByFields(reach, "url").
		Emits(drpc.Request, "parts", "user").EmitsOn("unshared", drpc.Request, "reach").Parallelism(4)
	followers := t.Bolt("followers", names("follows", "follower", tellFollowers)).ByFields(follows, "user").ByFields(sharers, "user").
		Emits(drpc.Request, "parts", "followers").Parallelism(4)
	total := t.Bolt("total", topology.PerTask(gather)).ByFields(followers, drpc.Request).Emits(drpc.Request, "reach").Parallelism(2)
	reach.Answer(total, sharers.Stream("unshared"))
	return t
}

// names keeps a set of names for each key, from one field of a spout. Any other
// tuple is part of a request, and is given to answer.
func names(spout, field string, answer func([]string, *topology.Tuple, *topology.Emitter)) topology.Bolt {
	return state.Element[[]string]{
		Execute: func(key *state.Key, set *[]string, in *topology.Tuple, out *topology.Emitter) error {
			if in.Component() != spout {
				if answer(*set, in, out); key.New() {
					key.Delete() // A question leaves nothing behind.
				}
			} else if i, found := slices.BinarySearch(*set, in.String(field)); !found {
				*set = slices.Insert(*set, i, in.String(field))
			}
			return nil
		},
	}.Keyed()
}

func askSharers(users []string, in *topology.Tuple, out *topology.Emitter) {
	if len(users) == 0 {
		out.Stream("unshared").Emit(in.Value(drpc.Request), topology.Int(0))
	}
	for _, user := range users {
		out.Emit(in.Value(drpc.Request), topology.Int(len(users)), topology.String(user))
	}
}

func tellFollowers(followers []string, in *topology.Tuple, out *topology.Emitter) {
	list := make([]topology.Value, len(followers))
	for i, name := range followers {
		list[i] = topology.String(name)
	}
	out.Emit(in.Value(drpc.Request), in.Value("parts"), topology.List(list...))
}

// gather joins the parts of each request. Its map goes with a rewind, as the requests do.
func gather(*topology.Task) (topology.Handler, error) {
	type tally struct {
		parts  int64
		people map[string]bool
	}
	open := map[string]*tally{}
	return topology.Handler{Execute: func(in *topology.Tuple, out *topology.Emitter) error {
		request := in.String(drpc.Request)
		if open[request] == nil {
			open[request] = &tally{people: map[string]bool{}}
		}
		t := open[request]
		for name := range in.Value("followers").List() {
			t.people[name.Text()] = true
		}
		if t.parts++; t.parts == in.Int("parts") {
			out.Emit(in.Value(drpc.Request), topology.Int(len(t.people)))
			delete(open, request)
		}
		return nil
	}}, nil
}
