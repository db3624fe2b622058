package batch

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth bounds how deeply lists and maps read from JSON may nest.
const MaxDepth = 100

// AppendJSON appends v as JSON. Bytes are base64, a time is RFC 3339, and a float
// that JSON has no number for is a string.
func AppendJSON(buf []byte, v Value) []byte {
	switch v.Kind {
	case Bool:
		return strconv.AppendBool(buf, v.Num == 1)
	case Int:
		return strconv.AppendInt(buf, int64(v.Num), 10)
	case Uint:
		return strconv.AppendUint(buf, v.Num, 10)
	case Float:
		if f := v.Float(); math.IsInf(f, 0) || math.IsNaN(f) {
			return appendQuoted(buf, strconv.FormatFloat(f, 'g', -1, 64))
		}
		return jsontext.AppendFloat(buf, v.Float(), 64)
	case Time:
		return append(v.Time().AppendFormat(append(buf, '"'), time.RFC3339Nano), '"')
	case String:
		return appendQuoted(buf, v.Str)
	case Bytes:
		return append(base64.StdEncoding.AppendEncode(append(buf, '"'), []byte(v.Str)), '"')
	case List:
		buf = append(buf, '[')
		for item := range Values(v.Str) {
			buf = append(AppendJSON(buf, item), ',')
		}
		return closeWith(buf, ']')
	case Map:
		buf = append(buf, '{')
		for key, item := range v.Entries() {
			buf = appendMember(buf, key, item)
		}
		return closeWith(buf, '}')
	case Custom:
		codec, data := v.Custom()
		return closeWith(appendMember(append(buf, '{'), codec, Value{Kind: Bytes, Str: data}), '}')
	}
	return append(buf, "null"...)
}

// AppendObject appends a tuple's Members as a JSON object.
func AppendObject(buf []byte, fields []string, values string) []byte {
	buf = append(buf, '{')
	for name, v := range Members(fields, values) {
		buf = appendMember(buf, name, v)
	}
	return closeWith(buf, '}')
}

func appendMember(buf []byte, name string, v Value) []byte {
	return append(AppendJSON(append(appendQuoted(buf, name), ':'), v), ',')
}

func appendQuoted(buf []byte, s string) []byte {
	buf, _ = jsontext.AppendQuote(buf, s) // Bad UTF-8 is an error, but is also replaced.
	return buf
}

// closeWith ends a list or object whose items each end in a comma.
func closeWith(buf []byte, bracket byte) []byte {
	if last := len(buf) - 1; buf[last] == ',' {
		buf = buf[:last]
	}
	return append(buf, bracket)
}

// ReadJSON reads the next JSON value. Integers that fit 64 bits stay exact.
func ReadJSON(d *jsontext.Decoder) (Value, error) {
	token, err := d.ReadToken()
	if err != nil {
		return Value{}, err
	}
	if d.StackDepth() > MaxDepth {
		return Value{}, fmt.Errorf("lists and objects nest more than %d deep", MaxDepth)
	}
	switch token.Kind() {
	case 't', 'f':
		return BoolValue(token.Bool()), nil
	case '"':
		return StringValue(token.String()), nil
	case '0':
		return ParseNumber(token.String())
	case '[':
		var items []byte
		for d.PeekKind() != ']' {
			item, err := ReadJSON(d)
			if err != nil {
				return Value{}, err
			}
			items = Append(items, item)
		}
		_, err := d.ReadToken()
		return Value{Kind: List, Str: string(items)}, err
	case '{':
		var entries []Entry
		for d.PeekKind() != '}' {
			key, err := ReadJSON(d)
			if err != nil {
				return Value{}, err
			}
			item, err := ReadJSON(d)
			if err != nil {
				return Value{}, err
			}
			entries = append(entries, Entry{key.Str, item})
		}
		_, err := d.ReadToken()
		return MapValue(entries), err
	}
	return Value{}, nil
}

// ParseNumber reads a JSON number. An integer that fits 64 bits stays exact.
func ParseNumber(s string) (Value, error) {
	if !strings.ContainsAny(s, ".eE") { // A parse that fails allocates.
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return IntValue(n), nil
		}
		if n, err := strconv.ParseUint(s, 10, 64); err == nil {
			return UintValue(n), nil
		}
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return Value{}, fmt.Errorf("the number %.40s is too large", s)
	}
	return FloatValue(f), nil
}
