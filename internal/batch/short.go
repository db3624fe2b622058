package batch

import (
	"encoding/binary"
	"math/bits"
)

// MaxShort is the longest key that is a Short.
const MaxShort = 15

// A Short is a short key as two words: its bytes in little-endian order, then zeros,
// and its length in the last byte. Keys differ in length at random, and a Short is
// made, hashed and compared with no branch on that.
type Short struct{ Low, High uint64 }

// load returns at most MaxShort bytes, and then zeros. Its reads overlap, since a
// copy would take a call, and stall the loads that followed it.
func load[S Encoded](s S) Short {
	switch n := uint(len(s)); {
	case n >= 8:
		return Short{word(s), word(s[n-8:]) >> (8 * (16 - n))}
	case n >= 4:
		return Short{Low: half(s) | half(s[n-4:])<<(8*(n-4)&63)}
	case n > 0:
		return Short{Low: uint64(s[0]) | uint64(s[n/2])<<(8*(n/2)&63) | uint64(s[n-1])<<(8*(n-1)&63)}
	}
	return Short{}
}

// ShortOf returns a key of at most MaxShort bytes as a Short.
func ShortOf[S Encoded](key S) Short {
	short := load(key)
	short.High |= uint64(len(key)) << 56
	return short
}

// ShortString returns the encoding of a string of less than MaxShort bytes, and its hash.
func ShortString(s string) (Short, uint64) {
	text, n := load(s), uint64(len(s))
	key := Short{text.Low<<8 | n, text.High<<8 | text.Low>>56 | (n+1)<<56}
	return key, key.Hash()
}

// shortMasks keeps the first so many bytes of two words.
var shortMasks = func() (masks [MaxShort + 1]Short) {
	for n := range masks {
		masks[n] = Short{1<<(8*min(n, 8)) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// shortPrefix returns the key that is the first n of at least 16 bytes.
func shortPrefix(s string, n int) Short {
	mask := &shortMasks[n&MaxShort]
	return Short{word(s) & mask.Low, word(s[8:])&mask.High | uint64(n)<<56}
}

func word[S Encoded](s S) uint64 { return binary.LittleEndian.Uint64([]byte(s[:8])) }

func half[S Encoded](s S) uint64 { return uint64(binary.LittleEndian.Uint32([]byte(s[:4]))) }

// Hash returns the key's hash: two rounds of a 128-bit product, folded.
func (k Short) Hash() uint64 {
	hi, lo := bits.Mul64(k.Low^0xa0761d6478bd642f, k.High^0xe7037ed1a0b428db)
	hi, lo = bits.Mul64(lo^k.High^0x8ebc6af09c88c6e3, hi^0x589965cc75374cc3)
	return hi ^ lo
}
