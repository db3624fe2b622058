package statecodec

import (
	"reflect"
	"slices"
	"strings"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

// Detacher returns a function that copies the strings within a value's exported
// fields, since one that was read from a tuple keeps its whole batch in memory.
// It returns nil if T can hold none.
func Detacher[T any]() func(*T) {
	detach := detacher(reflect.TypeFor[T](), nil)
	if detach == nil {
		return nil
	}
	return func(value *T) { detach(reflect.ValueOf(value).Elem()) }
}

func detacher(t reflect.Type, within []reflect.Type) func(reflect.Value) {
	if t == valueType {
		return func(v reflect.Value) {
			p := as[*topology.Value](v)
			*p = own(batch.Boxed(*p).Unbox())
		}
	}
	if slices.Contains(within, t) {
		return nil
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.String:
		return func(v reflect.Value) { v.SetString(strings.Clone(v.String())) }
	case reflect.Struct:
		return structDetacher(t, within)
	case reflect.Map:
		return mapDetacher(t, detacher(t.Key(), within), detacher(t.Elem(), within))
	case reflect.Slice, reflect.Array:
		if item := detacher(t.Elem(), within); item != nil {
			return func(v reflect.Value) {
				for i := range v.Len() {
					item(v.Index(i))
				}
			}
		}
	case reflect.Pointer:
		if target := detacher(t.Elem(), within); target != nil {
			return func(v reflect.Value) {
				if !v.IsNil() {
					target(v.Elem())
				}
			}
		}
	}
	return nil
}

func structDetacher(t reflect.Type, within []reflect.Type) func(reflect.Value) {
	var fields []func(reflect.Value)
	for f := range t.Fields() {
		if !visible(f) || transient(f) {
			continue
		}
		if detach := detacher(f.Type, within); detach != nil {
			fields = append(fields, func(v reflect.Value) { detach(v.Field(f.Index[0])) })
		}
	}
	if fields == nil {
		return nil
	}
	return func(v reflect.Value) {
		for _, detach := range fields {
			detach(v)
		}
	}
}

// mapDetacher makes a new map, since Go does not promise to replace a key with an equal one.
func mapDetacher(t reflect.Type, key, value func(reflect.Value)) func(reflect.Value) {
	if key == nil && value == nil {
		return nil
	}
	return func(v reflect.Value) {
		if v.Len() == 0 {
			return
		}
		fresh := reflect.MakeMapWithSize(t, v.Len())
		k, item := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for it := v.MapRange(); it.Next(); {
			if k.SetIterKey(it); key != nil {
				key(k)
			}
			if item.SetIterValue(it); value != nil {
				value(item)
			}
			fresh.SetMapIndex(k, item)
		}
		v.Set(fresh)
	}
}
