package main

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/spate-stream/spate/topology"
)

const (
	postCount = 36_000
	interval  = time.Hour / postCount
	// maxDelay is how far out of order a post can be.
	maxDelay = 10 * time.Second
)

var (
	start = time.Date(2025, time.June, 1, 12, 0, 0, 0, time.UTC)
	tags  = []string{"#eclipse", "#derby", "#election", "#heatwave", "#jazz", "#marathon", "#launch", "#harvest"}
)

// post returns the same post for the same number, so that a replay does too. The
// favourite tag changes every ten minutes.
func post(n uint64) (tag string, at time.Time) {
	r := rand.New(rand.NewPCG(n, n))
	age := time.Duration(n) * interval
	favourite := int(age / (10 * time.Minute))
	return tags[(favourite+int(2*r.ExpFloat64()))%len(tags)], start.Add(age - time.Duration(r.Int64N(int64(maxDelay))))
}

func generate(_ context.Context, out *topology.Source) error {
	for n, _ := binary.Uvarint(out.Cursor()); n < postCount; n++ {
		tag, at := post(n)
		if err := out.At(binary.AppendUvarint(nil, n+1)).Emit(topology.String(tag), topology.Time(at)); err != nil {
			return err
		}
	}
	return nil
}
