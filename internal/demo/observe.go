package demo

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spate-stream/spate/client"
)

const (
	lookEvery = 250 * time.Millisecond
	lookLimit = 2 * time.Second
)

// A sight is what the cluster said at one time.
type sight struct {
	status    client.Status // with exactly one topology
	pages     []pageRow
	countries []countryRow
}

type countryRow struct {
	Country string `json:"country"`
	Clicks  uint64 `json:"clicks"`
}

// observe sends sights until ctx ends. There are none while there is no leader.
func observe(ctx context.Context, c *client.Client, sights chan<- sight) {
	for ticks := time.Tick(lookEvery); ctx.Err() == nil; <-ticks {
		if s, ok := look(ctx, c); ok {
			select {
			case sights <- s:
			case <-ctx.Done():
			}
		}
	}
}

func look(ctx context.Context, c *client.Client) (s sight, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	var err error
	if s.status, err = c.Status(ctx, Name); err != nil || s.status.Stale || len(s.status.Topologies) != 1 {
		return s, false
	}
	if s.pages, err = query[pageRow](ctx, c, "pages", client.Query{}); err != nil {
		return s, false
	}
	s.countries, err = query[countryRow](ctx, c, "countries", client.Query{Top: 3, By: "clicks"})
	return s, err == nil
}

func query[Row any](ctx context.Context, c *client.Client, bolt string, q client.Query) (rows []Row, err error) {
	_, err = c.Query(ctx, Name, bolt, q, func(raw json.RawMessage) error {
		var row Row
		err := json.Unmarshal(raw, &row)
		rows = append(rows, row)
		return err
	})
	return rows, err
}
