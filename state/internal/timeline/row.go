package timeline

import (
	"fmt"
	"slices"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/flow"
	"github.com/spate-stream/spate/topology"
)

// A Row is the encoded values of a tuple.
type Row string

// RowOf returns a tuple's row, which is part of its batch until a checkpoint copies it.
func RowOf(in *topology.Tuple) Row { return Row((*flow.Tuple)(in).Values()) }

// Pass emits a tuple as it is.
func Pass(in *topology.Tuple, out *topology.Emitter) error {
	out.Scratch = append(out.Scratch[:0], RowOf(in)...)
	return (*flow.Outbox)(out).EmitPlain(len(in.Fields()))
}

// maxLetter bounds the result that a dead letter holds.
const maxLetter = 24 << 20

// Emit emits a result, of so many values in the emitter's Scratch. One that no tuple
// can hold would fail each time that it was made, so it is a dead letter instead.
func Emit(emitter *topology.Emitter, values int) {
	if out := (*flow.Outbox)(emitter); len(out.Scratch) > batch.MaxTuple {
		setAside(out, string(out.Scratch))
	} else if err := out.EmitPlain(values); err != nil {
		panic(err)
	}
}

func setAside(out *flow.Outbox, result string) {
	var shown []string
	letter := batch.Append(nil, batch.StringValue(topology.DefaultStream))
	for v := range batch.Values(result) {
		before := len(letter)
		if letter = batch.Append(letter, v); len(letter) > maxLetter {
			letter = batch.Append(letter[:before], batch.Value{})
		}
		shown = append(shown, fmt.Sprintf("%.40s", topology.Value(batch.Box(v))))
	}
	reason := fmt.Errorf("the result %.200s takes %d MiB, and a tuple holds at most 8", fmt.Sprint(shown), len(result)>>20)
	out.Fail(flow.WholeRecord(batch.Root{}, 0, string(letter)), batch.Rejected, reason, 1)
}

// RowIn returns the row that a list holds.
func RowIn(list topology.Value) Row { return Row(batch.Boxed(list).Unbox().Str) }

// List returns the row as a list, without copying it.
func (r Row) List() topology.Value {
	return topology.Value(batch.Box(batch.Value{Kind: batch.List, Str: string(r)}))
}

// Value returns the value in a column.
func (r Row) Value(column int) topology.Value {
	v, _ := batch.Cut(batch.Skip(string(r), column))
	return topology.Value(batch.Box(v))
}

// Pick appends the values in some columns, which must rise. The empty row has nulls in all.
func (r Row) Pick(values []topology.Value, columns []int) []topology.Value {
	rest, next := string(r), 0
	for _, column := range columns {
		var v batch.Value
		v, rest = batch.Cut(batch.Skip(rest, column-next))
		values, next = append(values, topology.Value(batch.Box(v))), column+1
	}
	return values
}

// AppendColumns is Pick for encoded values.
func (r Row) AppendColumns(buf []byte, columns []int) []byte {
	rest, next := string(r), 0
	for _, column := range columns {
		if r == "" {
			buf = batch.Append(buf, batch.Value{})
			continue
		}
		rest = batch.Skip(rest, column-next)
		size := batch.Size(rest)
		buf, rest, next = append(buf, rest[:size]...), rest[size:], column+1
	}
	return buf
}

// Key appends what is equal for rows with equal values in some columns.
func (r Row) Key(buf []byte, columns []int) []byte { return batch.AppendKey(buf, string(r), columns) }

// Without returns the columns and names of the fields that are not among others.
func Without(fields, others []string) (columns []int, names []string) {
	for i, field := range fields {
		if !slices.Contains(others, field) {
			columns, names = append(columns, i), append(names, field)
		}
	}
	return columns, names
}

// SameFields returns an error unless all inputs have the same fields, so that their rows can mix.
func SameFields(inputs []topology.Input) error {
	for _, in := range inputs {
		if !slices.Equal(in.Fields, inputs[0].Fields) {
			return fmt.Errorf("it passes tuples on, so %q and %q must have the same fields", inputs[0].Component, in.Component)
		}
	}
	return nil
}

// Mistakes returns the errors that are not nil.
func Mistakes(errs ...error) []error {
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}
