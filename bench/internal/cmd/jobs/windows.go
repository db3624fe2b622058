package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spate-stream/spate/bench/internal/auction"
	"github.com/spate-stream/spate/connector/file"
	"github.com/spate-stream/spate/format"
	"github.com/spate-stream/spate/state/aggregate"
	"github.com/spate-stream/spate/state/join"
	"github.com/spate-stream/spate/state/window"
	"github.com/spate-stream/spate/topology"
)

var adFields = []string{"ad_id", "event_type", "event_time"}

// ads is the Yahoo streaming benchmark.
func (j job) ads() {
	campaigns := map[string]topology.Value{}
	table, err := os.ReadFile(filepath.Join(j.input, "campaigns.csv"))
	if err != nil {
		log.Fatal(err)
	}
	for row := range strings.FieldsSeq(string(table)) {
		ad, campaign, _ := strings.Cut(row, ",")
		campaigns[ad] = topology.String(campaign)
	}
	events := j.Spout("events", topology.Seekable(j.readAds)).Emits(adFields...).Parallelism(auction.Tasks).
		EventTime("event_time", 5*time.Second).UnixTime(time.Millisecond)
	views := j.Bolt("views", topology.Func(func(in *topology.Tuple, out *topology.Emitter) error {
		if in.String("event_type") == "view" {
			if campaign, ok := campaigns[in.String("ad_id")]; ok {
				out.Emit(campaign)
			}
		}
		return nil
	})).Emits("campaign_id").None(events)
	counts := j.Bolt("counts", window.Aggregate(window.Tumbling(auction.Window), aggregate.Count().As("views"))).
		ByFields(views, "campaign_id").Parallelism(j.tasks)
	j.write(counts, "campaign_id", "views")
}

// readAds replays from its file, as Flink's source would, where file.Spout would log each record.
func (j job) readAds(_ context.Context, out *topology.Source) error {
	f, err := os.Open(filepath.Join(j.input, fmt.Sprintf("events-%d.jsonl", out.Task().Index())))
	if err != nil {
		return err
	}
	defer f.Close()
	var start uint64
	if cursor := out.Cursor(); cursor != nil {
		start = binary.BigEndian.Uint64(cursor)
	}
	if _, err := f.Seek(int64(start), io.SeekStart); err != nil {
		return err
	}
	records, err := format.NewReader(f, format.JSONL{}, adFields)
	if err != nil {
		return err
	}
	records.Lend()
	var cursor [8]byte
	for {
		if err := records.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		values, err := records.Values()
		if err != nil {
			return err
		}
		binary.BigEndian.PutUint64(cursor[:], start+uint64(records.Position().Offset))
		if err := out.At(cursor[:]).Emit(values...); err != nil {
			return err
		}
	}
}

// hotItems is Nexmark's query 5.
func (j job) hotItems() {
	counts := j.Bolt("counts", window.Aggregate(window.Sliding(auction.Window, auction.Slide), aggregate.Count())).
		ByFields(j.events("bids", j.size, auction.Bid), "key").Parallelism(j.tasks)
	j.write(j.Bolt("top", window.Top(window.Upstream(), window.Rank{N: 1, By: "count"})).Global(counts), "count")
}

// newSellers is Nexmark's query 8.
func (j job) newSellers() {
	matches := j.Bolt("matches", join.Inner(join.SameWindow(auction.Window))).Parallelism(j.tasks).
		ByFields(j.events("auctions", j.size*auction.AuctionsEach, auction.Auction), "key").
		ByFields(j.events("people", j.size, auction.Person), "key")
	totals := j.Bolt("totals", window.Aggregate(window.Tumbling(auction.Window), aggregate.Count(), aggregate.Sum("id").As("sum"))).Global(matches)
	j.write(totals, "count", "sum")
}

func (j job) totals(bids auction.Events) {
	counts := j.Bolt("counts", window.Aggregate(window.Tumbling(auction.Window), aggregate.Count())).
		ByFields(j.events("bids", j.size, bids), "key").Parallelism(j.tasks)
	j.write(counts, "key", "count")
}

func (j job) events(name string, n int64, events auction.Events) topology.Output {
	return j.Spout(name, numbered(n, func(out topology.Record, id int64) error {
		e := events(id)
		return out.Emit(topology.Int(id), topology.Int(e.Key), topology.Int(e.Time))
	})).Emits("id", "key", "time").Parallelism(auction.Tasks).EventTime("time", time.Second).UnixTime(time.Millisecond)
}

func (j job) write(results topology.Output, fields ...string) {
	j.Bolt("write", file.Sink(file.Output{Path: j.output, Fields: append([]string{"window_end"}, fields...)})).Global(results)
}
