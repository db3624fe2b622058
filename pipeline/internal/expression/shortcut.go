package expression

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/topology"
)

type (
	row   = []topology.Value
	value = batch.Value
)

// A shortcut gives what the machine would, or false. It never fails, so every
// error has one source.
type shortcut func(row) (value, bool)

// shortcutFor returns nil for a tree that has none. The variable $i is row[at[i]].
func shortcutFor(node ast.Node, at []int) shortcut {
	if v, ok := literal(node); ok {
		return func(row) (value, bool) { return v, true }
	}
	switch n := node.(type) {
	case *ast.IdentifierNode:
		field, _ := strconv.Atoi(n.Value[1:])
		i := at[field]
		return func(r row) (value, bool) { return unbox(r[i]), true }
	case *ast.MemberNode:
		if key, ok := n.Property.(*ast.StringNode); ok {
			return apply(shortcutFor(n.Node, at), func(v value) (value, bool) { return member(v, key.Value) })
		}
	case *ast.UnaryNode:
		return apply(shortcutFor(n.Node, at), unary[n.Operator])
	case *ast.BuiltinNode:
		if len(n.Arguments) == 1 {
			return apply(shortcutFor(n.Arguments[0], at), unary[n.Name])
		}
	case *ast.BinaryNode:
		return binaryShortcut(n, at)
	case *ast.ConditionalNode:
		return choose(shortcutFor(n.Cond, at), shortcutFor(n.Exp1, at), shortcutFor(n.Exp2, at))
	}
	return nil
}

func literal(node ast.Node) (value, bool) {
	switch n := node.(type) {
	case *ast.NilNode:
		return value{}, true
	case *ast.BoolNode:
		return batch.BoolValue(n.Value), true
	case *ast.IntegerNode:
		return batch.IntValue(int64(n.Value)), true
	case *ast.FloatNode:
		return batch.FloatValue(n.Value), true
	case *ast.StringNode:
		return batch.StringValue(n.Value), true
	}
	return value{}, false
}

func binaryShortcut(n *ast.BinaryNode, at []int) shortcut {
	left := shortcutFor(n.Left, at)
	switch n.Operator {
	case "in":
		return apply(left, oneOf(n.Right))
	case "matches":
		return apply(left, matching(n.Right))
	}
	right, f := shortcutFor(n.Right, at), binary[n.Operator]
	if left == nil || right == nil {
		return nil
	}
	switch n.Operator {
	case "&&", "and":
		return choose(left, apply(right, boolean), func(row) (value, bool) { return batch.BoolValue(false), true })
	case "||", "or":
		return choose(left, func(row) (value, bool) { return batch.BoolValue(true), true }, apply(right, boolean))
	case "??":
		return func(r row) (value, bool) {
			if v, ok := left(r); !ok || v.Kind != batch.Null {
				return v, ok
			}
			return right(r)
		}
	}
	if f == nil {
		return nil
	}
	return func(r row) (value, bool) {
		a, okA := left(r)
		b, okB := right(r)
		if !okA || !okB {
			return a, false
		}
		return f(a, b)
	}
}

func apply(operand shortcut, f func(value) (value, bool)) shortcut {
	if operand == nil || f == nil {
		return nil
	}
	return func(r row) (value, bool) {
		if v, ok := operand(r); ok {
			return f(v)
		}
		return value{}, false
	}
}

func choose(condition, then, otherwise shortcut) shortcut {
	if condition == nil || then == nil || otherwise == nil {
		return nil
	}
	return func(r row) (value, bool) {
		switch v, ok := condition(r); {
		case !ok || v.Kind != batch.Bool:
			return v, false
		case v.Num == 1:
			return then(r)
		}
		return otherwise(r)
	}
}

func member(v value, key string) (value, bool) {
	if v.Kind != batch.Map {
		return v, false
	}
	return unbox(box(v).Get(key)), true
}

func oneOf(node ast.Node) func(value) (value, bool) {
	list, ok := node.(*ast.ArrayNode)
	if !ok {
		return nil
	}
	items := make([]value, len(list.Nodes))
	for i, item := range list.Nodes {
		if items[i], ok = literal(item); !ok || items[i].Kind != items[0].Kind {
			return nil
		}
	}
	return func(v value) (value, bool) {
		sure := len(items) > 0 && v.Kind == items[0].Kind && v.Kind != batch.Float
		return batch.BoolValue(slices.Contains(items, v)), sure
	}
}

func matching(node ast.Node) func(value) (value, bool) {
	source, ok := node.(*ast.StringNode)
	if !ok {
		return nil
	}
	pattern := regexp.MustCompile(source.Value) // Expr has compiled it already.
	return ofString(func(s string) value { return batch.BoolValue(pattern.MatchString(s)) })
}

var unary = map[string]func(value) (value, bool){
	"!": not, "not": not,
	"-": func(v value) (value, bool) {
		if v.Kind == batch.Float {
			return batch.FloatValue(-v.Float()), true
		}
		return batch.IntValue(-int64(v.Num)), v.Kind == batch.Int && int64(v.Num) != math.MinInt64
	},
	"len":   ofString(func(s string) value { return batch.IntValue(int64(utf8.RuneCountInString(s))) }),
	"lower": ofString(func(s string) value { return batch.StringValue(strings.ToLower(s)) }),
	"upper": ofString(func(s string) value { return batch.StringValue(strings.ToUpper(s)) }),
	"trim":  ofString(func(s string) value { return batch.StringValue(strings.TrimSpace(s)) }),
	"int": func(v value) (value, bool) {
		if v.Kind != batch.String {
			return v, v.Kind == batch.Int
		}
		n, err := strconv.ParseInt(v.Str, 10, 64)
		return batch.IntValue(n), err == nil
	},
}

func boolean(v value) (value, bool) { return v, v.Kind == batch.Bool }
func not(v value) (value, bool)     { return batch.BoolValue(v.Num == 0), v.Kind == batch.Bool }

func ofString(f func(string) value) func(value) (value, bool) {
	return func(v value) (value, bool) { return f(v.Str), v.Kind == batch.String }
}

var binary = map[string]func(a, b value) (value, bool){
	"==": equality(true), "!=": equality(false),
	"<": ordering("<"), "<=": ordering("<="), ">": ordering(">"), ">=": ordering(">="),

	"contains": ofStrings(strings.Contains), "startsWith": ofStrings(strings.HasPrefix), "endsWith": ofStrings(strings.HasSuffix),

	"+": arithmetic(func(a, b int64) (int64, bool) { return a + b, (a+b > a) == (b > 0) }, func(a, b float64) float64 { return a + b }),
	"-": arithmetic(func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) }, func(a, b float64) float64 { return a - b }),
	"*": arithmetic(func(a, b int64) (int64, bool) { return a * b, math.Abs(float64(a)*float64(b)) < 1<<62 }, func(a, b float64) float64 { return a * b }),
	"/": arithmetic(nil, func(a, b float64) float64 { return a / b }),
	"%": func(a, b value) (value, bool) {
		if a.Kind != batch.Int || b.Kind != batch.Int || b.Num == 0 {
			return a, false
		}
		return batch.IntValue(int64(a.Num) % int64(b.Num)), true
	},
}

func ofStrings(f func(a, b string) bool) func(a, b value) (value, bool) {
	return func(a, b value) (value, bool) {
		return batch.BoolValue(f(a.Str, b.Str)), a.Kind == batch.String && b.Kind == batch.String
	}
}

func arithmetic(integers func(a, b int64) (int64, bool), floats func(a, b float64) float64) func(a, b value) (value, bool) {
	return func(a, b value) (value, bool) {
		if integers != nil && a.Kind == batch.Int && b.Kind == batch.Int {
			n, ok := integers(int64(a.Num), int64(b.Num))
			return batch.IntValue(n), ok
		}
		x, okA := float(a)
		y, okB := float(b)
		return batch.FloatValue(floats(x, y)), okA && okB
	}
}

// float returns a number that a float holds exactly.
func float(v value) (float64, bool) {
	if v.Kind == batch.Float {
		return v.Float(), !math.IsNaN(v.Float())
	}
	n := int64(v.Num)
	return float64(n), v.Kind == batch.Int && -1<<53 <= n && n <= 1<<53
}

func equality(want bool) func(a, b value) (value, bool) {
	return func(a, b value) (value, bool) {
		switch {
		case a.Kind == b.Kind && a.Kind != batch.Float && a.Kind <= batch.String:
			return batch.BoolValue((a == b) == want), true
		case a.Kind == batch.Null || b.Kind == batch.Null:
			return batch.BoolValue(!want), true
		}
		order, ok := compare(a, b)
		return batch.BoolValue((order == 0) == want), ok
	}
}

func ordering(name string) func(a, b value) (value, bool) {
	holds := operators[name].holds
	return func(a, b value) (value, bool) {
		order, ok := compare(a, b)
		return batch.BoolValue(holds(order)), ok
	}
}

func compare(a, b value) (order int, ok bool) {
	if a.Kind == b.Kind {
		switch a.Kind {
		case batch.Int, batch.Time:
			return cmp.Or(cmp.Compare(int64(a.Num), int64(b.Num)), cmp.Compare(a.Nsec, b.Nsec)), true
		case batch.String:
			return strings.Compare(a.Str, b.Str), true
		}
	}
	x, okA := float(a)
	y, okB := float(b)
	return cmp.Compare(x, y), okA && okB
}
