package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/spate-stream/spate/topology"
)

const (
	serveCount = 30_000
	interval   = 3 * time.Hour / serveCount
	// maxThought is the longest that anyone takes to click.
	maxThought = 12 * time.Minute
)

var (
	start   = time.Date(2025, time.June, 1, 12, 0, 0, 0, time.UTC)
	queries = []string{"bicycle", "flights", "piano"}
	ads     = []string{"banner", "coupon", "video"}
)

// A visit is one serve of an ad, and the clicks on it.
type visit struct {
	user, query, ad string
	served          time.Time
	clicks          []time.Time
}

// visitAt returns the same visit for the same id, so that a replay does too.
func visitAt(id uint64) visit {
	r := rand.New(rand.NewPCG(id, id))
	query, ad := r.IntN(len(queries)), r.IntN(len(ads))
	v := visit{user: fmt.Sprint("user", r.IntN(2000)), query: queries[query], ad: ads[ad], served: start.Add(time.Duration(id) * interval)}
	appeal := 0.02 * float64(1+query+2*ad)
	if r.IntN(10) == 0 {
		v.user, appeal = fmt.Sprint("bot", r.IntN(3)), 0.9
	}
	if r.Float64() < appeal {
		v.clicks = append(v.clicks, v.served.Add(time.Duration(r.Int64N(int64(maxThought-time.Second)))))
		if r.IntN(5) == 0 {
			v.clicks = append(v.clicks, v.clicks[0].Add(200*time.Millisecond))
		}
	}
	return v
}

// generate makes a spout of a function that emits none, one or two records of a
// visit. Each record has a position of its own.
func generate(emit func(out topology.Record, id uint64, v visit, second bool) error) topology.Seekable {
	return func(_ context.Context, out *topology.Source) error {
		for n, _ := binary.Uvarint(out.Cursor()); n < 2*serveCount; n++ {
			if err := emit(out.At(binary.AppendUvarint(nil, n+1)), n/2, visitAt(n/2), n%2 == 1); err != nil {
				return err
			}
		}
		return nil
	}
}

func emitServe(out topology.Record, id uint64, v visit, second bool) error {
	if second {
		return nil
	}
	return out.Emit(topology.Int(id), topology.String(v.user), topology.String(v.query), topology.String(v.ad), topology.Time(v.served))
}

func emitClick(out topology.Record, id uint64, v visit, second bool) error {
	if second && len(v.clicks) > 0 {
		v.clicks = v.clicks[1:]
	}
	if len(v.clicks) == 0 {
		return nil
	}
	return out.Emit(topology.Int(id), topology.Time(v.clicks[0]))
}
