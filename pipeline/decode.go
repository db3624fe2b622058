package pipeline

import (
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/spate-stream/spate/internal/suggest"
)

// A decoder fills structs from YAML. Unlike the library's it goes on after a
// mistake, and remembers where each setting was written.
type decoder struct {
	registry *Registry
	mistakes *Mistakes
	// variable looks up the value of a ${NAME}.
	variable func(name string) (string, bool)
	// places has a pointer to each setting that was given, and failed to each that was wrong.
	places map[any]place
	failed map[any]bool
	// dir is the working directory of the command that was given the file.
	dir         string
	secretFiles []string
}

func (d *decoder) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(d.dir, path)
}

// A decodable is a pointer to a type of setting that has its own spelling.
type decodable interface {
	decode(d *decoder, n *yaml.Node)
	schema() object
}

// A key describes one field of a struct of settings.
type key struct {
	reflect.StructField
	required, short bool
}

func keysOf(t reflect.Type) (keys Named[key]) {
	for _, field := range reflect.VisibleFields(t) {
		if tag := strings.Split(field.Tag.Get("yaml"), ","); tag[0] != "" {
			keys.add(tag[0], key{field, slices.Contains(tag[1:], "required"), slices.Contains(tag[1:], "short")})
		}
	}
	return keys
}

func enum(tag reflect.StructTag) []string {
	return strings.FieldsFunc(tag.Get("enum"), func(r rune) bool { return r == ',' })
}

func least(tag reflect.StructTag) int64 {
	n, _ := strconv.ParseInt(tag.Get("min"), 10, 64) // No tag is 0.
	return n
}

func placeOf(n *yaml.Node) place { return place{n.Line, n.Column} }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func (d *decoder) fail(n *yaml.Node, format string, args ...any) {
	d.mistakes.add(placeOf(n), format, args...)
}

// decode fills v, which is addressable.
func (d *decoder) decode(n *yaml.Node, v reflect.Value, tag reflect.StructTag) {
	pointer, before := v.Addr().Interface(), len(d.mistakes.List)
	d.places[pointer] = placeOf(n)
	custom, isCustom := pointer.(decodable)
	switch {
	case isCustom:
		custom.decode(d, n)
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem(), tag)
	case v.Kind() == reflect.Struct:
		d.settings(n, v, nil, nil)
	case v.Kind() == reflect.Slice:
		items := n.Content
		if n.Kind != yaml.SequenceNode {
			items = []*yaml.Node{n}
		}
		if n.Kind == yaml.ScalarNode && n.Style == 0 && strings.Contains(n.Value, ",") {
			d.fail(n, "write a list between brackets, as in [%s]; or put one value that has a comma in quotes", n.Value)
			break
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			d.decode(item, v.Index(i), tag)
		}
	default:
		if text, ok := d.text(n, verbatim); ok {
			d.scalar(n, text, v, tag)
		}
	}
	d.failed[pointer] = len(d.mistakes.List) > before
}

// text returns a single value, with its variables filled in.
func (d *decoder) text(n *yaml.Node, quote quoter) (string, bool) {
	switch {
	case isNull(n):
		d.fail(n, "a value is missing here")
	case n.Kind == yaml.SequenceNode:
		d.fail(n, "this takes one value, not a list; text that starts with [ needs quotes")
	case n.Kind != yaml.ScalarNode:
		d.fail(n, "this takes one value, not keys; text that starts with { or holds \": \" needs quotes")
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!"):
		d.fail(n, "YAML reads %s as a tag; text that starts with ! needs quotes", n.Tag)
	default:
		return d.expand(n, quote)
	}
	return "", false
}

func (d *decoder) scalar(n *yaml.Node, text string, v reflect.Value, tag reflect.StructTag) {
	switch v.Interface().(type) {
	case string:
		if allowed := enum(tag); len(allowed) > 0 && !slices.Contains(allowed, text) {
			d.fail(n, "there is no choice %q%s", text, suggest.Ending(text, allowed))
			return
		}
		v.SetString(text)
	case bool:
		if text != "true" && text != "false" {
			d.fail(n, "%q is neither true nor false", text)
		}
		v.SetBool(text == "true")
	case int:
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil || number < least(tag) {
			d.fail(n, "%q must be a whole number, of at least %d", text, least(tag))
			return
		}
		v.SetInt(number)
	case float64:
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			d.fail(n, "%q is not a number", text)
		}
		v.SetFloat(number)
	case time.Duration:
		length, ok := parseDuration(text)
		if !ok {
			d.fail(n, "%q is not a length of time, such as 500ms, 10s, 5m, 1h30m or 7d", text)
			return
		}
		v.SetInt(int64(length))
	default:
		panic("pipeline: a setting cannot be a " + v.Type().String())
	}
}

// parseDuration is time.ParseDuration with days, and without negative lengths.
func parseDuration(text string) (time.Duration, bool) {
	if number, ok := strings.CutSuffix(text, "d"); ok {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err == nil
	}
	length, err := time.ParseDuration(text)
	return length, err == nil && length >= 0
}

// pairs calls f with each key of a mapping and its value.
func (d *decoder) pairs(n *yaml.Node, f func(key, value *yaml.Node)) {
	if n.Kind == yaml.SequenceNode {
		d.fail(n, "this takes names with values, not a list; write NAME: with no dash before it")
		return
	} else if n.Kind != yaml.MappingNode && !isNull(n) {
		d.fail(n, "this takes keys with values, as in {key: value}")
		return
	}
	seen := map[string]*yaml.Node{}
	for pair := range slices.Chunk(n.Content, 2) {
		switch key := pair[0]; {
		case key.Kind != yaml.ScalarNode || key.Value == "":
			d.fail(key, "a key must be a name")
		case seen[key.Value] != nil:
			d.fail(key, "%q is given twice, first on line %d", key.Value, seen[key.Value].Line)
		case isNull(pair[1]) && pair[1].Value == "" && strings.Contains(key.Value, ":"):
			d.fail(key, "put a space after the colon")
		case isNull(pair[1]) && pair[1].Value == "" && n.Style&yaml.FlowStyle != 0 && strings.ContainsAny(key.Value, " )"):
			d.fail(key, "between braces a comma ends a value; put the whole value in quotes")
		default:
			seen[key.Value] = key
			f(key, pair[1])
		}
	}
}

// settings fills a struct, and returns the keys and values that are among others. For
// a key that is in the wrong place, owners has the one that it belongs under.
func (d *decoder) settings(n *yaml.Node, v reflect.Value, others []string, owners map[string]string) (rest [][2]*yaml.Node) {
	keys, given := keysOf(v.Type()), map[string]bool{}
	fill := func(name string, k key, value *yaml.Node) {
		given[name] = true
		field := v.FieldByIndex(k.Index)
		if d.decode(value, field, k.Tag); k.required && !d.failed[field.Addr().Interface()] && isEmpty(field) {
			d.fail(value, "%s cannot be empty", name)
		}
	}
	short := slices.IndexFunc(keys, func(e Entry[key]) bool { return e.Value.short })
	before := len(d.mistakes.List)
	misspelt := false
	switch bare := n.Kind != yaml.MappingNode && !isNull(n); {
	case bare && short >= 0:
		fill(keys[short].Name, keys[short].Value, n)
	case bare && len(keys) > 0:
		d.fail(n, "this takes keys with values, as in {%s: ...}", keys[0].Name)
	default:
		d.pairs(n, func(name, value *yaml.Node) {
			switch k, ok := keys.Get(name.Value); {
			case ok:
				fill(name.Value, k, value)
			case slices.Contains(others, name.Value):
				rest = append(rest, [2]*yaml.Node{name, value})
			case owners[name.Value] != "":
				d.fail(name, "%s is a setting of %s, so it belongs within that, as in %[2]s: {%[1]s: ...}", name.Value, owners[name.Value])
			default:
				misspelt = true
				d.fail(name, "there is no key %q here%s", name.Value, suggest.Ending(name.Value, append(keys.Names(), others...)))
			}
		})
	}
	// A key that is misspelt, or in the wrong form, is not reported as missing too.
	if !misspelt && (n.Kind == yaml.MappingNode || len(d.mistakes.List) == before) {
		for _, k := range keys {
			if k.Value.required && !given[k.Name] {
				d.fail(n, "the key %q is missing. %s", k.Name, k.Value.Tag.Get("doc"))
			}
		}
	}
	return rest
}

func isEmpty(v reflect.Value) bool {
	return (v.Kind() == reflect.String || v.Kind() == reflect.Slice) && v.Len() == 0
}
