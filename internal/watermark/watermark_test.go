package watermark_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/internal/meta"
	"github.com/spate-stream/spate/internal/watermark"
)

func at(seconds int) meta.Time { return meta.UnixTime(int64(seconds) * int64(time.Second)) }

func TestAJumpCountsOnceThreeRecordsConfirmIt(t *testing.T) {
	s := watermark.NewSource(10*time.Second, at(90))
	for _, step := range []struct{ record, watermark int }{
		{105, 95}, {9000, 95}, {9000, 95}, {101, 95}, // Two strays are forgotten.
		{9000, 95}, {5000, 95}, {5008, 4998}, // The third confirms as far as they agree.
	} {
		if s.Observe(at(step.record)); s.Watermark() != at(step.watermark) {
			t.Fatalf("after %d the watermark is %v, want %d", step.record, s.Watermark().Std().Unix(), step.watermark)
		}
	}
}

func TestGoodRecordsAreNeverLate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		outOfOrder := rapid.IntRange(0, 60).Draw(t, "outOfOrder")
		s := watermark.NewSource(time.Duration(outOfOrder)*time.Second, meta.NoTime)
		now, last, sinceStray := 1000, meta.NoTime, 0
		for range 100 {
			now += rapid.SampledFrom([]int{0, 1, 30, 5000}).Draw(t, "step")
			record := at(now - rapid.IntRange(0, outOfOrder).Draw(t, "delay"))
			if record < s.Watermark() {
				t.Fatalf("a record at %v is behind the watermark %v", record.Std(), s.Watermark().Std())
			}
			s.Observe(record)
			if sinceStray++; sinceStray > 3 && rapid.Bool().Draw(t, "stray") {
				s.Observe(at(now + 100_000_000))
				sinceStray = 0
			}
			if s.Watermark() < last {
				t.Fatal("the watermark went back")
			}
			last = s.Watermark()
		}
	})
}

func TestInputsWaitForAllButTheIdle(t *testing.T) {
	in := watermark.NewInputs(map[string][]meta.TaskID{"a": {1}, "b": {2}}, at(5))
	for i, step := range []struct {
		channel    string
		mark, want watermark.Mark
	}{
		{"a", watermark.Mark{Time: at(20)}, watermark.Mark{Time: at(5)}},
		{"b", watermark.Mark{Time: at(10)}, watermark.Mark{Time: at(10)}},
		{"stranger", watermark.Mark{Time: at(99)}, watermark.Mark{Time: at(10)}},
		{"b", watermark.Mark{Idle: true}, watermark.Mark{Time: at(20)}},
		{"a", watermark.Mark{Idle: true}, watermark.Mark{Time: at(20), Idle: true}},
		{"b", watermark.Mark{Time: at(15)}, watermark.Mark{Time: at(20)}},
	} {
		if in.Set(step.channel, step.mark); in.Merged() != step.want {
			t.Fatalf("step %d: got %+v, want %+v", i, in.Merged(), step.want)
		}
	}
}

func TestAChannelIsNotIdleWhileItsSpoutIsSeenToBeActive(t *testing.T) {
	in := watermark.NewInputs(map[string][]meta.TaskID{"direct": {1}, "relayed": {1, 2}}, meta.NoTime)
	for i, step := range []struct {
		channel    string
		mark, want watermark.Mark
	}{
		{"relayed", watermark.Mark{Time: at(5), Idle: true}, watermark.Mark{}},
		{"direct", watermark.Mark{Time: at(20)}, watermark.Mark{Time: at(5)}},
		{"relayed", watermark.Mark{Time: at(30)}, watermark.Mark{Time: at(20)}},
		{"direct", watermark.Mark{Idle: true}, watermark.Mark{Time: at(30)}},
	} {
		if in.Set(step.channel, step.mark); in.Merged() != step.want {
			t.Fatalf("step %d: got %+v, want %+v", i, in.Merged(), step.want)
		}
	}
}
