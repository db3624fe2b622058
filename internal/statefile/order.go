package statefile

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/spate-stream/spate/grouping"
	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/meta"
)

// class is the kind of a value, with all numbers as one.
func class(v batch.Value) batch.Kind {
	if v.Kind == batch.Uint || v.Kind == batch.Float {
		return batch.Int
	}
	return v.Kind
}

func number(v batch.Value) float64 {
	switch v.Kind {
	case batch.Int:
		return float64(int64(v.Num))
	case batch.Uint:
		return float64(v.Num)
	}
	return v.Float()
}

// compare orders values by class, from null up, and within a class as people would.
func compare(a, b batch.Value) int {
	switch {
	case class(a) != class(b):
		return cmp.Compare(class(a), class(b))
	case a.Kind == batch.Float || b.Kind == batch.Float:
		return cmp.Compare(number(a), number(b))
	case a.Kind == batch.List:
		return compareAll(a.Str, b.Str)
	}
	// A Uint is above every Int, and the rest have zeros in the fields that they do not use.
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(int64(a.Num), int64(b.Num)), cmp.Compare(a.Nsec, b.Nsec), strings.Compare(a.Str, b.Str))
}

// compareAll orders two runs of encoded values.
func compareAll(a, b string) int {
	for a != "" && b != "" {
		var x, y batch.Value
		x, a = batch.Cut(a)
		y, b = batch.Cut(b)
		if c := compare(x, y); c != 0 {
			return c
		}
	}
	return cmp.Compare(len(a), len(b))
}

// A spelling is the first fields of a key that was given as text: for each, the
// values that the text can stand for, the likeliest first.
type spelling [][]batch.Value

func spell(texts []string) spelling {
	s := make(spelling, len(texts))
	for i, text := range texts {
		if jsontext.Value(text).IsValid() {
			if v, err := batch.ReadJSON(jsontext.NewDecoder(strings.NewReader(text))); err == nil && v.Kind != batch.String {
				v, _ = batch.Cut(string(batch.AppendKey(nil, batch.Append(nil, v), []int{0})))
				s[i] = append(s[i], v)
			}
		}
		if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
			s[i] = append(s[i], batch.TimeValue(t))
		}
		s[i] = append(s[i], batch.StringValue(text))
		if data, err := base64.StdEncoding.DecodeString(text); err == nil {
			s[i] = append(s[i], batch.Value{Kind: batch.Bytes, Str: string(data)})
		}
	}
	return s
}

// starts reports whether a key starts with the spelled fields.
func (s spelling) starts(key string) bool {
	for _, meanings := range s {
		var field batch.Value
		if field, key = batch.Cut(key); !slices.Contains(meanings, field) {
			return false
		}
	}
	return true
}

// after reports whether the spelled key comes after another. Each text is read as
// the kind of value that it is compared with, where it can be.
func (s spelling) after(key string) bool {
	for _, meanings := range s {
		var field batch.Value
		field, key = batch.Cut(key)
		i := slices.IndexFunc(meanings, func(v batch.Value) bool { return class(v) == class(field) })
		if c := compare(meanings[max(i, 0)], field); c != 0 {
			return c > 0
		}
	}
	return false
}

// maxGuesses bounds the spellings of a key that are looked up one by one.
const maxGuesses = 64

// shards returns where to look for the keys, of so many fields, that start with s.
func (s spelling) shards(fields int) []meta.Shards {
	keys := []string{""}
	for _, meanings := range s {
		var longer []string
		for _, key := range keys {
			for _, v := range meanings {
				longer = append(longer, string(batch.Append([]byte(key), v)))
			}
		}
		if keys = longer; len(keys) > maxGuesses {
			break
		}
	}
	if len(s) == 0 || len(s) < fields || len(keys) > maxGuesses {
		return []meta.Shards{AllShards}
	}
	var found []meta.Shards
	for _, key := range keys {
		shard := grouping.ShardOf(batch.HashKey(key))
		if one := (meta.Shards{Low: shard, High: shard + 1}); !slices.Contains(found, one) {
			found = append(found, one)
		}
	}
	return found
}
