package trial

import (
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/jepsen/nemesis"
)

func TestAStallIsReportedWithItsFaultEvenIfNothingWasCommitted(t *testing.T) {
	start := time.Unix(0, 0)
	fault := Fault{Record: nemesis.Record{Fired: true, Began: start.Add(time.Second), Healed: start.Add(2 * time.Second)}, Fatal: true}
	r := Report{Stall: "no <progress>", Faults: []Fault{fault}, timeline: timeline{released: curve{{start, 10}}}, ended: start.Add(time.Minute)}
	var page strings.Builder
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`class="failed">failed`, "did not recover: no &lt;progress&gt;", "<td>did not recover", `class="band fill"`, ">50 s<"} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("want %q in:\n%s", want, &page)
		}
	}
}
