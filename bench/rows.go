package main

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/spate-stream/spate/bench/internal/contest"
	"github.com/spate-stream/spate/bench/internal/jvm"
	"github.com/spate-stream/spate/bench/internal/work"
)

const (
	millions     contest.Unit = "M/s"
	thousands    contest.Unit = "k/s"
	milliseconds contest.Unit = "ms"
	cpuEach      contest.Unit = "ns of CPU"
	megabytes    contest.Unit = "MB"
	nodeMemory   contest.Unit = "MB a node"
	nodeCPU      contest.Unit = "% of a core a node"
	workerCPU    contest.Unit = "% of a core"
	untilReady   contest.Unit = "s to ready"
	untilTuple   contest.Unit = "s to a tuple"

	wordcount = "examples/wordcount"
	jobs      = "bench/internal/cmd/jobs"
)

// An input makes its work when that is first needed.
type input func() (work.Work, error)

// rows describes everything that is measured. At scale 1, each run takes a few seconds.
func (a *arena) rows() (rows []contest.Row) {
	row := func(name, title string, unit contest.Unit, spate, peer *contest.Entrant, target float64) {
		rows = append(rows, contest.Row{Name: name, Title: title, Unit: unit, Spate: spate, Peer: peer, Target: target})
	}
	given := func() string { return a.text }

	book := a.words(given, 30e6)
	local, flink := a.locally(wordcount, book), a.on(jvm.Flink, book)
	row("local", "Word count, one process", millions, local, flink, 3)
	row("local", "The same, logged", millions, a.locally(wordcount, book, "--logged"), flink, 0)
	cluster, flinkCluster := a.onCluster(book), a.on(jvm.FlinkCluster, book)
	row("cluster", "Word count, two processes over QUIC", millions, cluster, flinkCluster, 2.5)
	row("cluster", "The same, with a three-copy log", millions, a.onCluster(book, "--logged"), flinkCluster, 1)
	row("cluster", "Peak memory of the whole cluster", megabytes, cluster, flinkCluster, 5)
	row("jet", "Word count, one process", millions, local, a.on(jvm.Jet, book), 2)
	row("storm", "Word count, one process", millions, local, a.on(jvm.Storm, a.words(given, 5e6)), 10)
	row("storm", "Spout to null bolt, acked", millions, a.locally(jobs, a.sized(work.Null, 30e6)), a.on(jvm.Storm, a.sized(work.Null, 4e6)), 10)

	ads := sync.OnceValues(func() (work.Work, error) { return work.Ads(a.dir, a.scaled(3e6)) })
	flinkAds := a.on(jvm.Flink, ads)
	row("ads", "Ad events as JSON, from Go", millions, a.locally(jobs, ads), flinkAds, 3)
	row("ads", "The same, from a pipeline file", millions, a.adsPipeline(ads), flinkAds, 2)
	bids, sellers := a.sized(work.HotItems, 10e6), a.sized(work.NewSellers, 4e6)
	row("nexmark", "Nexmark 5: top of a sliding window", millions, a.locally(jobs, bids), a.on(jvm.Flink, bids), 2)
	row("nexmark", "Nexmark 8: windowed join", millions, a.locally(jobs, sellers), a.on(jvm.Flink, sellers), 2)

	paced := as("latency", a.words(func() string { return work.FirstLines(a.text, max(30_000, a.scaled(100_000))) }, 1))
	row("latency", "p99 of word count at 20,000 lines/s", milliseconds, a.locally(jobs, paced), a.on(jvm.FlinkLowLatency, paced), 2)

	for _, odd := range []struct {
		title string
		input input
	}{
		{"lines of 100 KB", a.words(work.LongLines, 15e6)},
		{"Chinese text", a.words(work.Chinese, 15e6)},
		{"a million keys", a.words(func() string { return work.Keys(min(1e6, a.scaled(1e6))) }, 6e6)},
	} {
		row("untuned", "Word count, "+odd.title, millions, a.locally(wordcount, odd.input), a.on(jvm.Flink, odd.input), 3)
	}
	wide := sync.OnceValues(func() (work.Work, error) { return work.WideAds(a.dir, a.scaled(200_000)) })
	flinkWide := a.on(jvm.Flink, wide)
	row("untuned", "Ad events with 100 members, from Go", millions, a.locally(jobs, wide), flinkWide, 3)
	row("untuned", "The same, from a pipeline file", millions, a.adsPipeline(wide), flinkWide, 2)

	split := as("pystorm", a.words(func() string { return work.FirstLines(a.text, a.scaled(10_000)) }, 1))
	row("pystorm", "Words from a pystorm bolt", thousands, a.pystorm(split), a.scriptAlone(split), 0.9)

	totals := func(job string) input {
		return a.sized(func(n int) work.Work { return work.Totals(job, n) }, 10e6)
	}
	even := totals("even")
	evenCase := a.locally(jobs, even)
	evenCase.Name = "Even keys"
	row("hot", "An aggregate with half of its tuples on one key", millions, a.locally(jobs, totals("hot")), evenCase, 0.8)
	for _, tasks := range []int{1, 10, 100, 300} {
		row("tasks", fmt.Sprintf("A tuple into an aggregate, parallelism %d", tasks), cpuEach, a.locally(jobs, even, "--tasks", strconv.Itoa(tasks)), nil, 0)
	}

	send, idle, start := a.send(), a.idle(), a.start()
	row("http", "HTTP send, 200-byte events in batches, three copies", thousands, send, nil, 200)
	row("http", "p99 of single events", milliseconds, send, nil, 10)
	row("idle", "The largest idle node", nodeMemory, idle, nil, 50)
	row("idle", "The busiest idle node", nodeCPU, idle, nil, 2)
	row("idle", "An idle worker with 100 tasks", megabytes, idle, nil, 50)
	row("idle", "The same", workerCPU, idle, nil, 2)
	row("start", "`dev up`, three masters and three workers", untilReady, start, nil, 2)
	row("start", "Submit of a built program", untilTuple, start, nil, 1)
	row("scheduler", "A plan for 10,000 tasks on 1,000 nodes", milliseconds, planning(), nil, 100)
	return slices.Concat(rows, a.scalingRows(book), a.edgeRows())
}

func (a *arena) scaled(n int) int { return max(1, int(float64(n)*a.scale)) }

func (a *arena) words(text func() string, atLeast int) input {
	return sync.OnceValues(func() (work.Work, error) { return work.Words(a.dir, text(), a.scaled(atLeast)) })
}

func (a *arena) sized(generate func(int) work.Work, n int) input {
	return sync.OnceValues(func() (work.Work, error) { return generate(a.scaled(n)), nil })
}

// as gives an input to another job, which has the same answer.
func as(job string, in input) input {
	return func() (work.Work, error) {
		w, err := in()
		w.Job = job
		return w, err
	}
}
