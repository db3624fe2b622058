package ui

import (
	"time"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/ui/chart"
)

const (
	// A chart's sizes are in pixels.
	leastWidth, mostWidth, chartHeight = 200, 2000, 168
	// leastSpan is how much time a young topology's charts show, and longestGap how far
	// apart samples may be and still be joined, both in seconds.
	leastSpan, longestGap = 30, 5
)

// A Past is what a topology's overview shows of it.
type Past struct {
	Samples []client.Sample `json:"samples"`
	Events  []client.Event  `json:"events"`
	// From and To are the charts' ends, in seconds since 1970.
	From   float64                  `json:"from"`
	To     float64                  `json:"to"`
	Width  int                      `json:"width"`
	Height int                      `json:"height"`
	Charts map[string]chart.Drawing `json:"charts"`
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// DrawPast charts the samples, with the failovers marked and times given in the zone.
func DrawPast(samples []client.Sample, events []client.Event, width int, zone *time.Location) (Past, error) {
	width = min(max(width, leastWidth), mostWidth)
	past := Past{Samples: samples, Events: events, Width: width, Height: chartHeight, Charts: map[string]chart.Drawing{}}
	past.From, past.To = seconds(time.Now()), seconds(time.Now())
	if len(samples) > 0 {
		past.From, past.To = seconds(samples[0].Time), seconds(samples[len(samples)-1].Time)
	}
	past.From = min(past.From, past.To-leastSpan)

	var done, accepted, p50, p99, lag []chart.Point
	for _, s := range samples {
		at := func(value float64) chart.Point { return chart.Point{Time: seconds(s.Time), Value: value} }
		done, accepted, lag = append(done, at(s.Throughput)), append(accepted, at(s.Accepted)), append(lag, at(float64(s.Lag)))
		if s.P99 > 0 {
			p50, p99 = append(p50, at(s.P50)), append(p99, at(s.P99))
		}
	}
	var failovers []chart.Band
	for _, e := range events {
		if r := e.Receipt; r != nil {
			band := chart.Band{From: seconds(r.LastSeen), To: seconds(r.Resumed), Label: "failover"}
			if r.Resumed.IsZero() {
				band.To = past.To
			}
			failovers = append(failovers, band)
		}
	}
	for name, c := range map[string]chart.Chart{
		"Throughput": {Series: [][]chart.Point{done, accepted}, Value: chart.Rate},
		"Latency":    {Series: [][]chart.Point{p50, p99}, Value: chart.Seconds},
		"Lag":        {Series: [][]chart.Point{lag}, Value: chart.Count},
	} {
		c.Width, c.Height, c.From, c.To, c.Gap, c.Bands = width, chartHeight, past.From, past.To, longestGap, failovers
		c.Time = func(s float64) string { return time.Unix(int64(s), 0).In(zone).Format(time.TimeOnly) }
		var err error
		if past.Charts[name], err = c.Draw(); err != nil {
			return past, err
		}
	}
	return past, nil
}
