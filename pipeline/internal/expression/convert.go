package expression

import (
	"fmt"
	"reflect"
	"time"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

func box(v batch.Value) topology.Value   { return topology.Value(batch.Box(v)) }
func unbox(v topology.Value) batch.Value { return batch.Boxed(v).Unbox() }

// toGo returns v as the types that expr's functions take.
func toGo(v batch.Value) any {
	switch v.Kind {
	case batch.Null:
		return nil
	case batch.Bool:
		return v.Num == 1
	case batch.Int:
		return int(v.Num)
	case batch.Uint:
		return v.Num
	case batch.Float:
		return v.Float()
	case batch.Time:
		return v.Time()
	case batch.String:
		return v.Str
	case batch.Bytes:
		return []byte(v.Str)
	case batch.List:
		items := []any{}
		for item := range batch.Values(v.Str) {
			items = append(items, toGo(item))
		}
		return items
	case batch.Map:
		entries := map[string]any{}
		for key, item := range v.Entries() {
			entries[key] = toGo(item)
		}
		return entries
	}
	return box(v)
}

// FromGo returns x as a value. A duration becomes its seconds.
func FromGo(x any) (topology.Value, error) { return fromGo(x, 0) }

func fromGo(x any, depth int) (v topology.Value, err error) {
	switch x := x.(type) {
	case nil:
		return v, nil
	case topology.Value:
		return x, nil
	case bool:
		return topology.Bool(x), nil
	case string:
		return topology.String(x), nil
	case []byte:
		return topology.Bytes(x), nil
	case time.Time:
		return topology.Time(x), nil
	case time.Duration:
		return topology.Float(x.Seconds()), nil
	}
	switch r := reflect.ValueOf(x); {
	case r.CanInt():
		return topology.Int(r.Int()), nil
	case r.CanUint():
		return topology.Int(r.Uint()), nil
	case r.CanFloat():
		return topology.Float(r.Float()), nil
	case depth == batch.MaxDepth:
		return v, fmt.Errorf("lists and maps nest more than %d deep", batch.MaxDepth)
	case r.Kind() == reflect.Slice || r.Kind() == reflect.Array:
		items := make([]topology.Value, r.Len())
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = fromGo(r.Index(i).Interface(), depth+1)
		}
		return topology.List(items...), err
	case r.Kind() == reflect.Map:
		entries := make(map[string]topology.Value, r.Len())
		for at := r.MapRange(); err == nil && at.Next(); {
			entries[fmt.Sprint(at.Key())], err = fromGo(at.Value().Interface(), depth+1)
		}
		return topology.Map(entries), err
	}
	return v, fmt.Errorf("a field cannot hold a %T", x)
}
