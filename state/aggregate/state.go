package aggregate

import (
	"encoding/binary"
	"errors"
	"slices"
)

// A stored State is
//
//	uvarint  how many words
//	varint   each word
//	         for each object: its length in 4 bytes, little-endian, then its bytes
//
// The format's version, which covers the objects too, is in the bolt's schema.
const format = 2

var errDamaged = errors.New("the bytes are damaged")

// A State holds the accumulators of one Set. The zero State has taken no tuple.
type State struct {
	words   []uint64
	objects []object
}

// stored stands in for an object until a Set, which knows its type, decodes it.
type stored struct {
	object
	data []byte
}

func (s stored) encode(buf []byte) ([]byte, error) { return append(buf, s.data...), nil }

func (s *State) isStored() bool {
	_, ok := s.objects[0].(stored)
	return ok
}

// IsZero reports whether no Set has used the state.
func (s *State) IsZero() bool { return len(s.words) == 0 && len(s.objects) == 0 }

// Reset empties the state, for use with the same Set.
func (s *State) Reset() {
	if clear(s.words); len(s.objects) > 0 {
		*s = State{}
	}
}

// AppendBinary implements encoding.BinaryAppender.
func (s *State) AppendBinary(buf []byte) (_ []byte, err error) {
	buf = binary.AppendUvarint(buf, uint64(len(s.words)))
	for _, w := range s.words {
		buf = binary.AppendVarint(buf, int64(w))
	}
	for _, o := range s.objects {
		start := len(buf) + 4
		if buf, err = o.encode(append(buf, 0, 0, 0, 0)); err != nil {
			return nil, err
		}
		binary.LittleEndian.PutUint32(buf[start-4:], uint32(len(buf)-start))
	}
	return buf, nil
}

// MarshalBinary implements encoding.BinaryMarshaler.
func (s *State) MarshalBinary() ([]byte, error) { return s.AppendBinary(nil) }

// UnmarshalBinary implements encoding.BinaryUnmarshaler.
func (s *State) UnmarshalBinary(data []byte) error {
	count, n := binary.Uvarint(data)
	if n <= 0 || count > uint64(len(data)) {
		return errDamaged
	}
	*s, data = State{words: slices.Grow(s.words[:0], int(count))[:count]}, data[n:]
	for i := range s.words {
		w, n := binary.Varint(data)
		if n <= 0 {
			return errDamaged
		}
		s.words[i], data = uint64(w), data[n:]
	}
	for len(data) > 0 {
		if len(data) < 4 || uint64(binary.LittleEndian.Uint32(data)) > uint64(len(data)-4) {
			return errDamaged
		}
		end := 4 + int(binary.LittleEndian.Uint32(data))
		s.objects, data = append(s.objects, stored{data: slices.Clone(data[4:end])}), data[end:]
	}
	return nil
}
