package format

import (
	"math"
	"strconv"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
)

// scanNumber returns the length of the JSON number with which s starts, or 0, and
// whether it is written as an integer.
func scanNumber(s string) (n int, integer bool) {
	if s != "" && s[0] == '-' {
		n++
	}
	end := skipDigits(s, n)
	if end == n || s[n] == '0' && end > n+1 {
		return 0, false
	}
	n = end
	if n < len(s) && s[n] == '.' {
		if n = skipDigits(s, n+1); n == end+1 {
			return 0, false
		}
	}
	if n < len(s) && s[n]|0x20 == 'e' {
		if n++; n < len(s) && (s[n] == '+' || s[n] == '-') {
			n++
		}
		digits := n
		if n = skipDigits(s, n); n == digits {
			return 0, false
		}
	}
	return n, n == end
}

// parseInteger reads what scanNumber found to be an integer, if it fits 64 bits.
func parseInteger(s string) (batch.Value, bool) {
	digits, negative := strings.CutPrefix(s, "-")
	if len(digits) > 20 || len(digits) == 20 && digits > "18446744073709551615" {
		return batch.Value{}, false
	}
	var n uint64
	for ; len(digits) >= 8; digits = digits[8:] {
		n = n*1e8 + eightDigits(wordAt(digits, 0))
	}
	for i := range len(digits) {
		n = n*10 + uint64(digits[i]-'0')
	}
	if negative {
		return batch.IntValue(-int64(n)), n <= -math.MinInt64
	}
	return batch.UintValue(n), true
}

func parseFloat(s string) (batch.Value, bool) {
	f, err := strconv.ParseFloat(s, 64)
	return batch.FloatValue(f), err == nil
}

// infer gives a type to text that has none. What would lose something as a number
// stays text: 00123, +4930123, an integer beyond 64 bits, and a code such as 12E3.
func infer(s string) batch.Value {
	switch s {
	case "":
		return batch.Value{}
	case "true", "True", "TRUE":
		return batch.BoolValue(true)
	case "false", "False", "FALSE":
		return batch.BoolValue(false)
	}
	var v batch.Value
	var ok bool
	switch n, integer := scanNumber(s); {
	case n < len(s):
	case integer:
		v, ok = parseInteger(s)
	case strings.ContainsAny(s[1:], ".+-"):
		v, ok = parseFloat(s)
	}
	if !ok {
		return batch.StringValue(s)
	}
	return v
}

// appendLocalNumber appends s as a JSON number, if it is one written with this
// decimal mark and perhaps with its thousands set off, as in 1.234,50.
func appendLocalNumber(buf []byte, s string, decimal byte) (_ []byte, ok bool) {
	if s != "" && s[0] == '-' {
		buf, s = append(buf, '-'), s[1:]
	}
	n := skipDigits(s, 0)
	if n == 0 || s[0] == '0' && n > 1 {
		return buf, false
	}
	groups := n <= 3 && s[0] != '0'
	for buf, s = append(buf, s[:n]...), s[n:]; groups && s != "" && s[0] != decimal; s = s[3:] {
		if s, ok = cutGroupMark(s); !ok || skipDigits(s, 0) != 3 {
			return buf, false
		}
		buf = append(buf, s[:3]...)
	}
	if s == "" {
		return buf, true
	}
	return append(append(buf, '.'), s[1:]...), s[0] == decimal && len(s) > 1 && skipDigits(s, 1) == len(s)
}

func cutGroupMark(s string) (string, bool) {
	for _, mark := range []string{",", ".", " ", "'", "\u00a0", "\u202f", "’"} {
		if rest, ok := strings.CutPrefix(s, mark); ok {
			return rest, true
		}
	}
	return s, false
}
