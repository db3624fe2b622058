package timestamp_test

import (
	"strings"
	"testing"
	"time"

	"github.com/spate-stream/spate/format/timestamp"
)

var spellings = map[string][]string{
	"2015-05-17T10:05:03Z": {
		"2015-05-17T10:05:03Z", "2015-05-17 10:05:03", " 2015-05-17t12:05:03+02:00 ", "2015-05-17 04:35:03 -0530", "2015-05-17 11:05:03+01",
		"2015/5/17 10:05:03 UTC", "20150517T100503Z", "17/May/2015:10:05:03 +0000", "Sun, 17 May 2015 10:05:03 GMT", "17-MAY-2015 10:05:03",
		"Sun May 17 10:05:03 UTC 2015", "Sun May 17 10:05:03 2015", "May 17th, 2015, 10:05:03 AM", "17.05.2015 10:05:03", "5/17/2015 10:05:03",
		"17/05/2015 10:05:03", "2015-05-17 12:05:03 +0200 CEST",
	},
	"2015-05-17T10:05:03.25Z": {"2015-05-17 10:05:03,250", "2015-05-17T10:05:03.250000000001Z"},
	"2015-02-01T00:00:00Z":    {"2015-02-01", "01.02.2015", "1 February 2015", "Feb 1, 2015 12:00 am", "2015-01-31T23:59:60Z"},
	"2015-02-02T12:30:00Z":    {"02/02/2015 12:30 PM", "2/2/2015 12:30\u202fPM"},
}

func TestSpellings(t *testing.T) {
	for want, texts := range spellings {
		for _, text := range texts {
			if got, err := timestamp.Parse(text); err != nil || got.Format(time.RFC3339Nano) != want {
				t.Errorf("%q: got %v, %v, want %s", text, got, err, want)
			}
			if n := testing.AllocsPerRun(5, func() { _, _ = timestamp.Parse(text) }); n > 0 {
				t.Errorf("%q: %v allocations", text, n)
			}
		}
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"01/02/2015": "either way round", "17/05/15": "four digits", "2015-05-17 10:05:03 CST": "several offsets",
		"2015-02-29": "no such date", "2015-05-17T24:00:00Z": "no such date", "2015-13-01": "no such date",
		"": "write it like", "1431857103": "write it like", "yesterday": "write it like", "2015-05-17T10:05:03Z!": "write it like",
	} {
		if got, err := timestamp.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v, want an error with %q", text, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, texts := range spellings {
		for _, text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := timestamp.Parse(text)
		want, stdErr := time.Parse(time.RFC3339Nano, text)
		if stdErr == nil && want.Format(time.RFC3339Nano) == text && err == nil && !got.Equal(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
