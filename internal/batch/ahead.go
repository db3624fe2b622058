package batch

// A Sighting is the key of a tuple that is yet to be read.
type Sighting struct {
	Key  string
	Hash uint64
	// Short is Key, or else equals no key's Short.
	Short Short
	// Size is that of the tuple's values, or 0 if its anchors come first.
	Size int
}

// Set makes s stand for a key.
func (s *Sighting) Set(key string) {
	if s.Key = key; len(key) > MaxShort {
		s.Short, s.Hash = Short{High: 0xff << 56}, HashKey(key)
		return
	}
	short := ShortOf(key)
	s.Short, s.Hash = short, short.Hash()
}

// Sight notes the keys of the tuples that a Reader's Rest starts with, and returns
// how many. It stops at a key that is not a PlainKey, and at damage.
func Sight(into []Sighting, s string, arity int, fields []int) int {
	alone := arity == 1 && len(fields) == 1
	for i := range into {
		seen, unmoved := &into[i], -1
		if s != "" && s[0] >= tagEventTime {
			s, unmoved = skipAnchors(s), 0
		}
		if alone && len(s) > MaxShort && s[0] < MaxShort {
			size := int(s[0]) + 1
			short := shortPrefix(s, size)
			seen.Key, seen.Short, seen.Hash, seen.Size, s = s[:size], short, short.Hash(), size&unmoved, s[size:]
			continue
		}
		end := span(s, arity)
		key, plain := PlainKey(s[:end], fields)
		if !plain {
			return i
		}
		seen.Set(key)
		seen.Size, s = end&unmoved, s[end:]
	}
	return len(into)
}

// Pass is Next for a tuple that was sighted with this Size, which is not 0. It leaves
// the Reader's fields as they were, and returns the tuple's values and edge id.
func (r *Reader) Pass(size int) (string, uint64) {
	values := r.rest[:size]
	r.rest = r.rest[size:]
	return values, nextEdge(&r.seed)
}

func skipAnchors(s string) string {
	if s[0] >= tagNearRoot && s[0] < tagFarRoot {
		return s[1:]
	}
	var r Reader
	return r.readAnchors(s)
}
