package chart

import (
	"strings"

	"github.com/dustin/go-humanize"
)

// Count labels a number, as 1.5K.
func Count(n float64) string {
	if n < 1000 {
		return humanize.Ftoa(n)
	}
	n, prefix := humanize.ComputeSI(n)
	return humanize.Ftoa(n) + strings.ToUpper(prefix)
}

// Rate labels a number a second.
func Rate(n float64) string { return Count(n) + "/s" }

// Seconds labels a length of time.
func Seconds(s float64) string {
	if s > 0 && s < 1 {
		return Count(s*1000) + " ms"
	}
	return humanize.Ftoa(s) + " s"
}
