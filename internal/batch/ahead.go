package batch

// A Sighting is the key of a tuple that is yet to be read.
type Sighting struct {
	Key  string
	Hash uint64
	// Short is Key, if that is short.
	Short Short
	// Left is the length of the tuple's Reader.Onward.
	Left int
}

// Set makes s stand for a key.
func (s *Sighting) Set(key string) {
	if s.Key = key; len(key) > MaxShort {
		s.Hash = HashKey(key)
		return
	}
	short := ShortOf(key)
	s.Short, s.Hash = short, short.Hash()
}

// Sight notes the keys of the tuples that a Reader's Onward starts with, and returns
// how many. It stops at a key that is not a PlainKey, and at damage.
func Sight(into []Sighting, s string, arity int, fields []int) int {
	alone := arity == 1 && len(fields) == 1
	for i := range into {
		if s != "" && s[0] >= tagEventTime {
			s = skipAnchors(s)
		}
		seen := &into[i]
		if seen.Left = len(s); alone && len(s) > MaxShort && s[0] < MaxShort {
			size := int(s[0]) + 1
			short := shortPrefix(s, size)
			seen.Key, seen.Short, seen.Hash, s = s[:size], short, short.Hash(), s[size:]
			continue
		}
		end := span(s, arity)
		key, plain := PlainKey(s[:end], fields)
		if !plain {
			return i
		}
		seen.Set(key)
		s = s[end:]
	}
	return len(into)
}

func skipAnchors(s string) string {
	if s[0] >= tagNearRoot && s[0] < tagFarRoot {
		return s[1:]
	}
	var r Reader
	return r.readAnchors(s)
}
