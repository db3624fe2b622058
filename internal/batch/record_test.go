package batch

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// marked is the rest of {"z":1,"id":...,"a":2}, read with the fields id and gone.
func marked() Value {
	buf := AppendMark(Append(Append(nil, StringValue("z")), IntValue(1)), "id", true)
	return Value{Kind: Map, Str: string(AppendMark(Append(Append(buf, StringValue("a")), IntValue(2)), "gone", false))}
}

func TestMembersKeepTheirPlaces(t *testing.T) {
	null, seven := Value{}, IntValue(7)
	for want, c := range map[string]struct {
		fields []string
		values Value
	}{
		`{"z":1,"id":null,"a":2}`:       {[]string{"gone", "id", "*"}, list(null, null, marked())},
		`{"z":1,"id":7,"a":2,"gone":7}`: {[]string{"gone", "id", "*"}, list(seven, seven, marked())},
		`{"new":null,"z":7,"a":2}`:      {[]string{"new", "z", "*"}, list(null, seven, marked())},
		`{"a":2}`:                       {[]string{"*"}, list(marked().Marking([]string{"z"}))},
		`{"id":null,"*":7}`:             {[]string{"id", "*"}, list(null, seven)},
		`{"rest":{"z":1,"a":2}}`:        {[]string{"rest"}, list(marked())},
	} {
		if got := string(AppendObject(nil, c.fields, c.values.Str)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAKeyHasNoOrderAndNoMarks(t *testing.T) {
	key := func(v Value) string { return string(AppendKey(nil, list(v).Str, []int{0})) }
	if got, want := key(marked()), key(MapValue([]Entry{{"a", IntValue(2)}, {"z", IntValue(1)}})); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzMembers(f *testing.F) {
	f.Add(list(Value{}, marked()).Str)
	f.Fuzz(func(t *testing.T, values string) {
		if text := jsontext.Value(AppendObject(nil, []string{"id", "*"}, values)); !text.IsValid(jsontext.AllowDuplicateNames(true)) {
			t.Errorf("%s is not JSON", text)
		}
	})
}
