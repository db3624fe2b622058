package supervisor

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/internal/meta"
)

func (r *rig) output(slot meta.Slot, limit int64) *output {
	o := &output{path: r.outputPath(Key{key.Topology, slot}), limit: limit}
	r.t.Cleanup(o.close)
	return o
}

func (r *rig) tail(n int) (texts []string) {
	must(0, r.Logs(r.t.Context(), key.Topology, n, false, func(line Line) error {
		texts = append(texts, line.Text)
		return nil
	}))
	return texts
}

func TestOutputIsBoundedAndItsTailSpansFilesAndSlots(t *testing.T) {
	r := newRig(t, Config{})
	outputs := []*output{r.output(0, 1000), r.output(1, 1000)}
	var want []string
	for i := range 300 {
		want = append(want, strconv.Itoa(i))
		outputs[i%2].write(want[i])
		time.Sleep(2 * time.Microsecond) // Stamps are in microseconds.
	}
	if got := r.tail(60); !slices.Equal(got, want[240:]) {
		t.Errorf("got %v", got)
	}
	if kept := len(r.tail(MaxTail)); kept > 4*1000/len(timeLayout) {
		t.Errorf("%d lines are kept", kept)
	}
}

func TestOddOutputIsKept(t *testing.T) {
	r := newRig(t, Config{})
	long := strings.Repeat("x", maxLine)
	r.output(0, 1<<20).copyLines(strings.NewReader("crlf\r\n\n\x1b[2J\xff\n"+long+"y\nunfinished"), func(string) {})
	if got := r.tail(10); !slices.Equal(got, []string{"crlf", "", "\x1b[2J\xff", long, "y", "unfinished"}) {
		t.Errorf("got %.30q", got)
	}
}

func TestFollowingCrossesRotationsAndFindsNewSlots(t *testing.T) {
	r := newRig(t, Config{})
	first := r.output(0, 1)
	first.write("old")
	first.write("0")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var got []string
	must(0, r.Logs(ctx, key.Topology, 1, true, func(line Line) error {
		switch got = append(got, line.Text); line.Text {
		case "0":
			first.write("1")
		case "1": // two rotations between polls
			first.write("2")
			first.write("3")
		case "3":
			second := r.output(1, 1000)
			second.write("4")
			must(second.file.WriteString(time.Now().UTC().Format(timeLayout) + " 5"))
		case "4":
			time.AfterFunc(followInterval, func() {
				file := must(os.OpenFile(r.outputPath(Key{key.Topology, 1}), os.O_APPEND|os.O_WRONLY, 0))
				defer file.Close()
				must(file.WriteString("6\n"))
			})
		case "56":
			cancel()
		}
		return nil
	}))
	if !slices.Equal(got, []string{"0", "1", "2", "3", "4", "56"}) {
		t.Errorf("got %q", got)
	}
}
