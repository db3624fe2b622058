package worker

import (
	"fmt"
	"strings"
	"testing"
)

func BenchmarkParseRecords(b *testing.B) {
	const records = 5000
	var body []byte
	for i := range records {
		body = fmt.Appendf(body, `{"id": %d, "city": "Oslo", "cents": 1250, "time": "2024-05-01T12:00:00Z", "note": %q}`+"\n", i, strings.Repeat("x", 110))
	}
	text := string(body)
	for name, fields := range map[string][]string{"named": {"id", "city", "cents"}, "rest": {"city", "*"}} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := parseRecords(text, fields); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
		})
	}
}

func FuzzRecordsAreTheSameInAList(f *testing.F) {
	for _, seed := range []string{`{"a": 1, "b": [{}]}`, "{\n\"a\": \"\\u00e9\"\n}", `{"a":1,"a":2}`, `{"a"`, `[1]`} {
		f.Add(seed)
	}
	fields := []string{"a", "*"}
	f.Fuzz(func(t *testing.T, record string) {
		listed, err := parseRecords("["+record+"]", fields)
		if err != nil || len(listed) != 1 {
			return
		}
		alone, err := parseRecords(record+"\n"+record, fields)
		if err != nil || len(alone) != 2 || string(alone[0]) != string(listed[0]) || string(alone[1]) != string(listed[0]) {
			t.Errorf("in a list it is %q, and twice over %q, %v", listed, alone, err)
		}
	})
}
