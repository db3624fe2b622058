package format

import (
	"math/bits"
	"unicode/utf8"
)

// Text is scanned eight bytes at a time, as a word whose lowest byte is the first.
const ones, highs = 0x0101010101010101, 0x8080808080808080

func wordAt(s string, i int) uint64 {
	b := s[i : i+8]
	return uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
		uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
}

// stops sets the high bit of a word's first quote, backslash or control character,
// and perhaps of later bytes and of those that are not ASCII.
func stops(w uint64) uint64 {
	// With one bit flipped, a quote is the first character above the control characters.
	return (w ^ ones*2 - ones*'!') | (w ^ ones*'\\' - ones)
}

// skipPlain returns the index of the first quote, backslash or control character from i on.
func skipPlain(s string, i int) int {
	for ; i <= len(s)-8; i += 8 {
		w := wordAt(s, i)
		if found := stops(w) &^ w & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && s[i] != '"' && s[i] != '\\' && s[i] >= ' ' {
		i++
	}
	return i
}

// skipASCII is skipPlain, but also stops at what is not ASCII.
func skipASCII(s string, i int) int {
	for ; uint(i)+8 <= uint(len(s)); i += 8 {
		w := wordAt(s, i)
		if found := (stops(w) | w) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && s[i] != '"' && s[i] != '\\' && s[i]-' ' < utf8.RuneSelf-' ' {
		i++
	}
	return i
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func skipDigits(s string, i int) int {
	for ; i <= len(s)-8; i += 8 {
		w := wordAt(s, i) ^ ones*'0'
		if found := (w + ones*(0x80-10) | w) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return i
}

// eightDigits returns the number that a word of digits spells.
func eightDigits(w uint64) uint64 {
	w = (w & (ones * 0x0f)) * (10<<8 + 1) >> 8
	w = (w & 0x00ff00ff00ff00ff) * (100<<16 + 1) >> 16
	return (w & 0x0000ffff0000ffff) * (10000<<32 + 1) >> 32
}

// escapeLength returns the length of the escape with which s starts, or 0.
func escapeLength(s string) int {
	switch s[1] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return 2
	case 'u':
		if len(s) >= 6 && isHex[s[2]] && isHex[s[3]] && isHex[s[4]] && isHex[s[5]] {
			return 6
		}
	}
	return 0
}

var isHex = func() (is [256]bool) {
	for _, c := range "0123456789abcdefABCDEF" {
		is[c] = true
	}
	return is
}()
