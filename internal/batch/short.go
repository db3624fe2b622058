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

// shortMasks keeps the first so many bytes of two words.
var shortMasks = func() (masks [MaxShort + 1]Short) {
	for n := range masks {
		masks[n] = Short{1<<(8*min(n, 8)) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// shortAt returns the key that is the first n bytes of 16.
func shortAt(b *[16]byte, n int) Short {
	mask := &shortMasks[n&MaxShort]
	return Short{binary.LittleEndian.Uint64(b[:]) & mask.Low, binary.LittleEndian.Uint64(b[8:])&mask.High | uint64(n)<<56}
}

// ShortString returns the encoding of a string of less than MaxShort bytes. Its reads overlap.
func ShortString(s string) Short {
	var low, high uint64
	n := uint(len(s))
	switch {
	case n >= 8:
		low, high = word(s), word(s[n-8:])>>(8*(16-n))
	case n >= 4:
		low = half(s) | half(s[n-4:])<<(8*(n-4))
	case n > 0:
		low = uint64(s[0]) | uint64(s[n/2])<<(8*(n/2)) | uint64(s[n-1])<<(8*(n-1))
	}
	return Short{low<<8 | uint64(n), high<<8 | low>>56 | uint64(n+1)<<56}
}

// ShortOf returns a key of at most MaxShort bytes as a Short.
func ShortOf[S Encoded](key S) Short {
	var b [16]byte
	return shortAt(&b, copy(b[:MaxShort], key))
}

// LeadingShort returns the first value of s and its size, if that is a short string
// and s is long enough to be read a word at a time.
func LeadingShort(s string) (key Short, size int, ok bool) {
	if len(s) < 16 || s[0] >= MaxShort {
		return key, 0, false
	}
	mask := &shortMasks[s[0]+1]
	return Short{word(s) & mask.Low, word(s[8:])&mask.High | uint64(s[0]+1)<<56}, int(s[0]) + 1, true
}

func word(s string) uint64 { return binary.LittleEndian.Uint64([]byte(s[:8])) }

func half(s string) uint64 { return uint64(binary.LittleEndian.Uint32([]byte(s[:4]))) }

// Hash returns the key's hash: two rounds of a 128-bit product, folded.
func (k Short) Hash() uint64 {
	hi, lo := bits.Mul64(k.Low^0xa0761d6478bd642f, k.High^0xe7037ed1a0b428db)
	hi, lo = bits.Mul64(lo^k.High^0x8ebc6af09c88c6e3, hi^0x589965cc75374cc3)
	return hi ^ lo
}
