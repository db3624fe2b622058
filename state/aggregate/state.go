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
	// count is how many words there are. They are in few if they fit, as those of a count
	// and a sum do, where they cost no allocation and no cache miss of their own.
	count int
	few   [1 + sumWords]uint64
	// more is nil unless there are more words than that, or objects.
	more *more
}

type more struct {
	words   []uint64
	objects []object
}

func (s *State) words() []uint64 {
	if s.count <= len(s.few) {
		return s.few[:s.count]
	}
	return s.more.words
}

func (s *State) objects() []object {
	if s.more == nil {
		return nil
	}
	return s.more.objects
}

// zero gives the state so many words, all zero, and no objects.
func (s *State) zero(words int) {
	if s.count == words && len(s.objects()) == 0 {
		clear(s.words())
	} else if *s = (State{count: words}); words > len(s.few) {
		s.more = &more{words: make([]uint64, words)}
	}
}

func (s *State) setObjects(objects []object) {
	if len(objects) == 0 {
		return
	}
	if s.more == nil {
		s.more = &more{}
	}
	s.more.objects = objects
}

// stored stands in for an object until a Set, which knows its type, decodes it.
type stored struct {
	object
	data []byte
}

func (s stored) encode(buf []byte) ([]byte, error) { return append(buf, s.data...), nil }

func (s *State) isStored() bool {
	_, ok := s.more.objects[0].(stored)
	return ok
}

// IsZero reports whether no Set has used the state.
func (s *State) IsZero() bool { return s.count == 0 && s.more == nil }

// Reset empties the state, for use with the same Set.
func (s *State) Reset() {
	if len(s.objects()) > 0 {
		*s = State{}
	}
	clear(s.words())
}

// AppendBinary implements encoding.BinaryAppender.
func (s *State) AppendBinary(buf []byte) (_ []byte, err error) {
	buf = binary.AppendUvarint(buf, uint64(s.count))
	for _, w := range s.words() {
		buf = binary.AppendVarint(buf, int64(w))
	}
	for _, o := range s.objects() {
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
	s.zero(int(count))
	words, data := s.words(), data[n:]
	for i := range words {
		w, n := binary.Varint(data)
		if n <= 0 {
			return errDamaged
		}
		words[i], data = uint64(w), data[n:]
	}
	for len(data) > 0 {
		if len(data) < 4 || uint64(binary.LittleEndian.Uint32(data)) > uint64(len(data)-4) {
			return errDamaged
		}
		end := 4 + int(binary.LittleEndian.Uint32(data))
		s.setObjects(append(s.objects(), stored{data: slices.Clone(data[4:end])}))
		data = data[end:]
	}
	return nil
}
