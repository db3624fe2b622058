package batch

import (
	"encoding/hex"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"
)

func list(items ...Value) Value {
	var buf []byte
	for _, item := range items {
		buf = Append(buf, item)
	}
	return Value{Kind: List, Str: string(buf)}
}

func anyValue(depth int) *rapid.Generator[Value] {
	kinds := []*rapid.Generator[Value]{
		rapid.Just(Value{}),
		rapid.Map(rapid.Bool(), BoolValue),
		rapid.Map(rapid.Int64(), IntValue),
		rapid.Map(rapid.Uint64(), UintValue),
		rapid.Map(rapid.Float64(), FloatValue),
		rapid.Map(rapid.Int64(), func(n int64) Value { return TimeValue(time.Unix(0, n)) }),
		rapid.Map(rapid.StringN(0, 300, -1), StringValue),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) Value { return Value{Kind: Bytes, Str: string(b)} }),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) Value { return CustomValue("codec", b) }),
	}
	if depth > 0 {
		inner := anyValue(depth - 1)
		kinds = append(kinds,
			rapid.Map(rapid.SliceOfN(inner, 0, 4), func(items []Value) Value { return list(items...) }),
			rapid.Map(inner, func(v Value) Value { return MapValue([]Entry{{"b", v}, {"a", v}}) }))
	}
	return rapid.OneOf(kinds...)
}

func TestValuesSurviveEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := anyValue(2).Draw(t, "value")
		encoded := string(Append(nil, want))
		if got, rest := Cut(encoded + "rest"); got != want || rest != "rest" {
			t.Fatalf("got %+v and %q", got, rest)
		}
		for i := range len(encoded) {
			if Size(encoded[:i]) != 0 {
				t.Fatalf("the first %d of %d bytes pass for a whole value", i, len(encoded))
			}
		}
		if text := jsontext.Value(AppendJSON(nil, want)); !text.IsValid() {
			t.Fatalf("%s is not JSON", text)
		}
	})
}

// Logs and dead letters hold these bytes, and state is placed by this hash.
func TestTheStoredFormatIsFixed(t *testing.T) {
	tuple := []byte(list(
		StringValue("word"), IntValue(7), IntValue(-300), UintValue(math.MaxUint64), FloatValue(0.5), Value{}, BoolValue(true),
		TimeValue(time.Unix(1, 2)), Value{Kind: Bytes, Str: "\x00"}, MapValue([]Entry{{"k", list(IntValue(64))}}), CustomValue("c", []byte("d")),
	).Str)
	const want = "04776f7264" + "87" + "cc5702" + "c3ffffffffffffffff" + "c4000000000000e03f" + "c0" + "c2" + "c5010000000000000002000000" + "c70100" + "c906016bc802cb80" + "ca03016364"
	if got := hex.EncodeToString(tuple); got != want {
		t.Errorf("encoding\n got %s\nwant %s", got, want)
	}
	key := NewKey([]int{0})
	if got := key.Hash(tuple); got != 0xe2c67bdfea9ccdf6 {
		t.Errorf("hash of \"word\" = %#x", got)
	}
}

func TestEqualKeysHashEqually(t *testing.T) {
	hash := func(fields []int, values ...Value) uint64 {
		key := NewKey(fields)
		return key.Hash([]byte(list(values...).Str))
	}
	first := []int{0}
	for name, pair := range map[string][2]uint64{
		"whole float":    {hash(first, IntValue(-3)), hash(first, FloatValue(-3))},
		"negative zero":  {hash(first, IntValue(0)), hash(first, FloatValue(math.Copysign(0, -1)))},
		"large unsigned": {hash(first, UintValue(1<<63)), hash(first, FloatValue(1<<63))},
		"inside a list":  {hash(first, list(IntValue(1))), hash(first, list(FloatValue(1)))},
		"other fields":   {hash([]int{1}, IntValue(1), StringValue("k")), hash(first, StringValue("k"), IntValue(2))},
		"field order":    {hash([]int{1, 0}, IntValue(1), IntValue(2)), hash([]int{0, 1}, FloatValue(2), IntValue(1))},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s: the hashes differ", name)
		}
	}
	if both := []int{0, 1}; hash(both, StringValue("ab"), StringValue("c")) == hash(both, StringValue("a"), StringValue("bc")) {
		t.Error("the boundary between two fields is not part of the key")
	}
}

func TestReadJSON(t *testing.T) {
	for input, want := range map[string]string{
		`{"b": [1, 2.5, null], "a": "\u00e9<"}`:                          `{"a":"é<","b":[1,2.5,null]}`,
		`[9007199254740993, 18446744073709551615, -9223372036854775808]`: `[9007199254740993,18446744073709551615,-9223372036854775808]`,
		`1e999`:                   "too large",
		`{"a":1,"a":2}`:           "duplicate",
		`[1,`:                     "EOF",
		strings.Repeat("[", 5000): "nest more than 100",
	} {
		v, err := ReadJSON(jsontext.NewDecoder(strings.NewReader(input)))
		got := string(AppendJSON(nil, v))
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && got != want {
			t.Errorf("%.30s: got %s, %v; want %s", input, got, err, want)
		}
	}
}

func FuzzValues(f *testing.F) {
	f.Add(list(StringValue("a"), MapValue([]Entry{{"k", FloatValue(1)}}), TimeValue(time.Unix(5, 6))).Str)
	f.Fuzz(func(t *testing.T, data string) {
		for v := range Values(data) {
			if text := jsontext.Value(AppendJSON(nil, v)); !text.IsValid(jsontext.AllowDuplicateNames(true)) {
				t.Fatalf("%s is not JSON", text)
			}
			if again, _ := Cut(string(Append(nil, v))); again != v {
				t.Fatalf("%+v became %+v", v, again)
			}
		}
	})
}
