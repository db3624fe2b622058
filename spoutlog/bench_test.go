package spoutlog_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/spoutlog"
)

// percentiles reports the median and the 99th percentile in milliseconds.
func percentiles(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
}

// benchmarkAppend checkpoints once a second, as a worker does.
func benchmarkAppend(b *testing.B, s *source, size int, trim func(meta.Offset)) {
	entries := slices.Repeat([]spoutlog.Entry{{Count: 1, Data: entryData(0, min(size, 32<<10))}}, max(1, size/(32<<10)))
	cursors := spoutlog.Cursors{"position": make([]byte, 8)}
	var times []time.Duration
	b.SetBytes(int64(size))
	b.ReportAllocs()
	for checkpoint := time.Now(); b.Loop(); {
		start := time.Now()
		if err := s.w.Append(s.ctx, entries, cursors); err != nil {
			b.Fatal(err)
		}
		if times = append(times, time.Since(start)); time.Since(checkpoint) > time.Second {
			checkpoint = time.Now()
			trim(meta.Offset(len(times) * len(entries)))
		}
	}
	percentiles(b, times)
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{100, 1 << 20} {
		b.Run(fmt.Sprintf("local/%d", size), func(b *testing.B) {
			local, err := spoutlog.NewLocal(0, nil)
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { local.Close() })
			s := newSource(b, func() *spoutlog.Writer { return local.Writer(testLog) })
			benchmarkAppend(b, s, size, func(offset meta.Offset) { local.Trim(testLog, offset) })
		})
		b.Run(fmt.Sprintf("three/%d", size), func(b *testing.B) {
			c := newCluster(b, 3, 3)
			benchmarkAppend(b, c.source(), size, c.trim)
		})
	}
}

// BenchmarkOpen times a recovery, and the first append after it.
func BenchmarkOpen(b *testing.B) {
	for _, frozen := range []bool{false, true} {
		b.Run(fmt.Sprint("frozen=", frozen), func(b *testing.B) {
			c := newCluster(b, 3, 3)
			s := c.source()
			c.nodes[0].frozen.Store(frozen)
			var times []time.Duration
			for b.Loop() {
				s.append(4, 1<<20)
				start := time.Now()
				s.reopen()
				s.append(1, 100)
				times = append(times, time.Since(start))
				c.trim(s.end())
			}
			percentiles(b, times)
			b.ReportMetric(0, "ns/op") // It would include the appends before.
		})
	}
}

func BenchmarkRead(b *testing.B) {
	s := newCluster(b, 3, 3).source()
	s.append(64, 1<<20)
	s.reopen()
	b.SetBytes(64 << 20)
	for b.Loop() {
		for _, err := range s.w.Read(s.ctx, 0) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkLocalStart(b *testing.B) {
	for b.Loop() {
		local, err := spoutlog.NewLocal(0, nil)
		if err != nil {
			b.Fatal(err)
		}
		s := newSource(b, func() *spoutlog.Writer { return local.Writer(testLog) })
		s.append(1, 100)
		s.w.Close()
		if err := local.Close(); err != nil {
			b.Fatal(err)
		}
	}
}
