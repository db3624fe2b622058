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
	for name, fields := range map[string][]string{"named": {"id", "city", "cents"}, "rest": {"city", "*"}} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := parseRecords(body, fields); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
