package expression

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm/runtime"
)

// Expr lets integers wrap around, and rounds them to compare them with floats.
// So its operators are replaced with calls of exact.
const exactName = "$exact"

type operator struct {
	// usual is expr's own meaning.
	usual func(a, b any) any
	// An operator has integers if it is arithmetic, and holds if it compares.
	integers func(z, a, b *big.Int) *big.Int
	holds    func(order int) bool
}

func boxing[T any](f func(a, b any) T) func(a, b any) any {
	return func(a, b any) any { return f(a, b) }
}

var operators = map[string]operator{
	"+":  {usual: runtime.Add, integers: (*big.Int).Add},
	"-":  {usual: runtime.Subtract, integers: (*big.Int).Sub},
	"*":  {usual: runtime.Multiply, integers: (*big.Int).Mul},
	"%":  {usual: boxing(runtime.Modulo), integers: (*big.Int).Rem},
	"==": {usual: boxing(runtime.Equal), holds: func(order int) bool { return order == 0 }},
	"!=": {usual: func(a, b any) any { return !runtime.Equal(a, b) }, holds: func(order int) bool { return order != 0 }},
	"<":  {usual: boxing(runtime.Less), holds: func(order int) bool { return order < 0 }},
	"<=": {usual: boxing(runtime.LessOrEqual), holds: func(order int) bool { return order <= 0 }},
	">":  {usual: boxing(runtime.More), holds: func(order int) bool { return order > 0 }},
	">=": {usual: boxing(runtime.MoreOrEqual), holds: func(order int) bool { return order >= 0 }},

	negation: {usual: func(_, b any) any { return runtime.Negate(b) }, integers: (*big.Int).Sub},
}

const negation = "negation"

func makeExact(node *ast.Node) {
	call := func(name string, a, b ast.Node) {
		ast.Patch(node, &ast.CallNode{Callee: &ast.IdentifierNode{Value: exactName}, Arguments: []ast.Node{&ast.StringNode{Value: name}, a, b}})
	}
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		if _, ok := operators[n.Operator]; ok {
			call(n.Operator, n.Left, n.Right)
		}
	case *ast.UnaryNode:
		if n.Operator == "-" {
			call(negation, &ast.IntegerNode{}, n.Node)
		}
	}
}

// exact takes an operator's name and its operands.
func exact(arguments ...any) (any, error) {
	name, a, b := arguments[0].(string), arguments[1], arguments[2]
	op := operators[name]
	if op.holds != nil {
		if x, y := number(a), number(b); x != nil && y != nil {
			return op.holds(x.Cmp(y)), nil
		}
		return op.usual(a, b), nil
	}
	x, y := integer(a), integer(b)
	if x == nil || y == nil {
		return op.usual(a, b), nil
	}
	if name == "%" && y.Sign() == 0 {
		return nil, errors.New("division by zero")
	}
	switch z := op.integers(x, x, y); {
	case z.IsInt64():
		return int(z.Int64()), nil
	case z.IsUint64():
		return z.Uint64(), nil
	default:
		return nil, fmt.Errorf("%s does not fit 64 bits", z)
	}
}

func integer(v any) *big.Int {
	switch n := v.(type) {
	case int:
		return big.NewInt(int64(n))
	case int64:
		return big.NewInt(n)
	case uint64:
		return new(big.Int).SetUint64(n)
	}
	return nil
}

func number(v any) *big.Float {
	if f, ok := v.(float64); ok && !math.IsNaN(f) {
		return big.NewFloat(f)
	}
	if n := integer(v); n != nil {
		return new(big.Float).SetInt(n)
	}
	return nil
}
