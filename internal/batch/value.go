// Package batch encodes values, tuples and the frames that carry them between
// tasks. A batch is immutable once built, and a decoded value points into it.
package batch

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"
)

// A value is a tag byte and what the tag calls for. Each value has exactly one
// encoding, and spout logs and dead letters store it, so it never changes.
//
//	0x00-0x7f  string of that many bytes
//	0x80-0xbf  integer 0 to 63
//	0xc0-0xc2  null, false, true
//	0xc3       integer above MaxInt64: 8 bytes
//	0xc4       float: 8 bytes
//	0xc5       time: 8 bytes of seconds since 1970, and 4 of nanoseconds
//	0xc6-0xca  uvarint length, then: a long string; bytes; a list's values;
//	           a map's string keys and values (see also record.go); a codec's name, as
//	           a string value, and its bytes
//	0xcb-0xd2  integer: 1 to 8 bytes, in zigzag order
//
// Numbers are little-endian. Most values' sizes follow from their tags alone, so
// to step over one takes no loop.
const (
	tagSmallInt = 0x80
	tagNull     = 0xc0 + iota - 1
	tagFalse
	tagTrue
	tagUint
	tagFloat
	tagTime
	tagString
	tagBytes
	tagList
	tagMap
	tagCustom
	tagInt
)

// sizes holds the size of each value whose tag gives it, and otherwise 0.
var sizes = func() (sizes [256]uint8) {
	for tag := range uint8(tagSmallInt) {
		sizes[tag] = tag + 1
	}
	for tag := tagSmallInt; tag <= tagTrue; tag++ {
		sizes[tag] = 1
	}
	sizes[tagUint], sizes[tagFloat], sizes[tagTime] = 9, 9, 13
	for n := range uint8(8) {
		sizes[tagInt+n] = n + 2
	}
	return sizes
}()

// Kind is the type of a value.
type Kind uint8

// The kinds. Those from String on keep their content in Value.Str.
const (
	Null Kind = iota
	Bool
	Int
	Uint // an integer above MaxInt64
	Float
	Time
	String
	Bytes
	List
	Map
	Custom
)

// A Value is a decoded value, or one about to be encoded.
type Value struct {
	Kind Kind
	Nsec uint32
	Num  uint64
	Str  string
}

// StringValue returns s as a value.
func StringValue(s string) Value { return Value{Kind: String, Str: s} }

// IntValue returns n as a value.
func IntValue(n int64) Value { return Value{Kind: Int, Num: uint64(n)} }

// UintValue returns n as a value, which is an Int if it fits one.
func UintValue(n uint64) Value {
	if n > math.MaxInt64 {
		return Value{Kind: Uint, Num: n}
	}
	return Value{Kind: Int, Num: n}
}

// FloatValue returns f as a value.
func FloatValue(f float64) Value { return Value{Kind: Float, Num: math.Float64bits(f)} }

// BoolValue returns b as a value.
func BoolValue(b bool) Value {
	if b {
		return Value{Kind: Bool, Num: 1}
	}
	return Value{Kind: Bool}
}

// TimeValue returns the instant t as a value.
func TimeValue(t time.Time) Value {
	return Value{Kind: Time, Num: uint64(t.Unix()), Nsec: uint32(t.Nanosecond())}
}

// Float returns a Float's number.
func (v Value) Float() float64 { return math.Float64frombits(v.Num) }

// Time returns a Time's instant, in UTC.
func (v Value) Time() time.Time { return time.Unix(int64(v.Num), int64(v.Nsec)).UTC() }

// Append encodes v at the end of buf.
func Append(buf []byte, v Value) []byte {
	switch v.Kind {
	case Null:
		return append(buf, tagNull)
	case Bool:
		return append(buf, tagFalse+byte(v.Num))
	case Int:
		if v.Num < tagNull-tagSmallInt {
			return append(buf, tagSmallInt+byte(v.Num))
		}
		num := zigzag(int64(v.Num))
		spare := bits.LeadingZeros64(num) / 8
		buf = binary.LittleEndian.AppendUint64(append(buf, tagInt+byte(7-spare)), num)
		return buf[:len(buf)-spare]
	case Uint:
		return binary.LittleEndian.AppendUint64(append(buf, tagUint), v.Num)
	case Float:
		return binary.LittleEndian.AppendUint64(append(buf, tagFloat), v.Num)
	case Time:
		return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(append(buf, tagTime), v.Num), v.Nsec)
	case String:
		if len(v.Str) < tagSmallInt {
			return append(append(buf, byte(len(v.Str))), v.Str...)
		}
	}
	buf = binary.AppendUvarint(append(buf, tagString+byte(v.Kind-String)), uint64(len(v.Str)))
	return append(buf, v.Str...)
}

// Encoded is encoded bytes, in either form.
type Encoded interface{ string | []byte }

// Size returns the length of the first value in s, or 0 if there is no whole one.
func Size[S Encoded](s S) int { return span(s, 1) }

// span returns the length of the first n values in s, or 0 if they are not whole.
func span[S Encoded](s S, n int) (end int) {
	for ; n > 0; n-- {
		if end >= len(s) {
			return 0
		}
		size := int(sizes[s[end]])
		if size == 0 {
			if size = countedSize(s[end:]); size == 0 {
				return 0
			}
		}
		end += size
	}
	if end > len(s) {
		return 0
	}
	return end
}

// countedSize is Size for a value whose tag does not give it.
func countedSize[S Encoded](s S) int {
	length, n := uvarint(s[1:])
	if s[0] > tagCustom || n == 0 || length > uint64(len(s)-1-n) {
		return 0
	}
	return 1 + n + int(length)
}

// Cut decodes the first value of s, and returns the rest. If s does not start
// with a whole value, it returns null and no rest.
func Cut(s string) (v Value, rest string) {
	if s == "" {
		return Value{}, ""
	}
	tag := s[0]
	size := int(sizes[tag])
	if size == 0 {
		size = countedSize(s)
	}
	if size == 0 || size > len(s) {
		return Value{}, ""
	}
	body, rest := s[1:size], s[size:]
	switch {
	case tag < tagSmallInt:
		return StringValue(body), rest
	case tag < tagNull:
		return IntValue(int64(tag - tagSmallInt)), rest
	case tag >= tagInt:
		return IntValue(unzigzag(load(body).Low)), rest
	case tag == tagNull:
		return Value{}, rest
	case tag <= tagTrue:
		return BoolValue(tag == tagTrue), rest
	case tag == tagUint:
		return UintValue(word(body)), rest
	case tag == tagFloat:
		return Value{Kind: Float, Num: word(body)}, rest
	case tag == tagTime:
		return Value{Kind: Time, Num: word(body), Nsec: uint32(half(body[8:])) % uint32(time.Second)}, rest
	}
	_, n := uvarint(body)
	return Value{Kind: String + Kind(tag-tagString), Str: body[n:]}, rest
}

// Skip returns s without its first n values, or nothing if they are not whole.
func Skip[S Encoded](s S, n int) S {
	if end := span(s, n); end > 0 || n <= 0 {
		return s[end:]
	}
	return s[len(s):]
}

// Count returns the number of values in s, or -1 if the last is not whole.
func Count[S Encoded](s S) int {
	n, end := 0, 0
	for ; end < len(s); n++ {
		size := int(sizes[s[end]])
		if size == 0 {
			if size = countedSize(s[end:]); size == 0 {
				return -1
			}
		}
		end += size
	}
	if end > len(s) {
		return -1
	}
	return n
}

// uvarint is binary.Uvarint for strings too. It returns a length of 0 on error.
func uvarint[S Encoded](s S) (uint64, int) {
	var num uint64
	for i := range min(len(s), binary.MaxVarintLen64) {
		num |= uint64(s[i]&0x7f) << (7 * i)
		if s[i] < 0x80 {
			return num, i + 1
		}
	}
	return 0, 0
}

func zigzag(n int64) uint64   { return uint64(n<<1) ^ uint64(n>>63) }
func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }

// Boxed is a Value that hides its fields, so that a public type can be made of it.
type Boxed struct{ v Value }

// Box hides v.
func Box(v Value) Boxed { return Boxed{v} }

// Text returns the value if it is a string.
func (b *Boxed) Text() (string, bool) { return b.v.Str, b.v.Kind == String }

// Unbox undoes Box.
func (b Boxed) Unbox() Value { return b.v }
