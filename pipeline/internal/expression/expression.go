// Package expression evaluates expr-lang expressions on rows of values.
//
// The meaning of an expression is what expr's virtual machine gives, with integer
// arithmetic made exact. That boxes every value, so the common operators also
// have a shortcut that works on values as they are, and gives way to the machine
// wherever it is unsure.
package expression

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/types"
	"github.com/expr-lang/expr/vm"

	"github.com/spate-stream/spate/internal/batch"
	"github.com/spate-stream/spate/internal/suggest"
	"github.com/spate-stream/spate/topology"
)

// An Expression is compiled, and safe for concurrent use.
type Expression struct {
	source string
	// fields are those that it reads. In tree and program the one at index i is
	// the variable "$i", so that a field may be named like a function.
	fields  []string
	tree    ast.Node
	program *vm.Program
}

// An Error is a mistake in an expression's source.
type Error struct {
	// Offset counts the characters before the mistake.
	Offset  int
	Message string
}

func (e *Error) Error() string { return e.Message }

const cutShort = `the expression is cut short; YAML takes " #" for a comment, unless the whole value is in quotes`

// slips has what to say in place of some of expr's messages.
var slips = map[string]string{
	`unexpected token Operator("=")`:     "= does not compare; write ==",
	`unexpected token Operator(">")`:     "> is out of place; the comparisons are ==, !=, <, <=, > and >=",
	`unexpected token Identifier("AND")`: "write and in lower case, or &&",
	`unexpected token Identifier("OR")`:  "write or in lower case, or ||",
	`unexpected token Identifier("is")`:  "write == null or != null",
	`unexpected token Identifier("IS")`:  "write == null or != null",
	"unexpected token EOF":               cutShort,
	"literal not terminated":             cutShort,
}

func explain(err error) *Error {
	if e, ok := errors.AsType[*file.Error](err); ok {
		return &Error{Offset: e.From, Message: cmp.Or(slips[e.Message], e.Message)}
	}
	return &Error{Message: err.Error()}
}

// Compile checks and compiles source. Its error is an *Error.
func Compile(source string) (*Expression, error) {
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, explain(err)
	}
	if err := checkCalls(tree.Node); err != nil {
		return nil, err
	}
	n := &namer{}
	ast.Walk(&tree.Node, visitor(n.noteVariable))
	ast.Walk(&tree.Node, n)
	if whole := ast.Find(tree.Node, isEnv); whole != nil {
		return nil, &Error{whole.Location().From, `$env needs the name of a field in quotes, as in $env["user-agent"]`}
	}
	env := types.Map{}
	for i := range n.fields {
		env[variable(i)] = types.Any
	}
	options := []expr.Option{expr.Env(env), expr.Patch(n), expr.Optimize(false)}
	// Operators are checked for their types before they become calls, which take anything.
	if _, err := expr.Compile(source, options...); err != nil {
		return nil, explain(err)
	}
	program, err := expr.Compile(source, append(options, expr.Patch(visitor(makeExact)), expr.Function(exactName, exact))...)
	if err != nil {
		return nil, explain(err)
	}
	return &Expression{source: source, fields: n.fields, tree: tree.Node, program: program}, nil
}

// OfField returns the expression that is just a field, whatever its name.
func OfField(name string) *Expression {
	return &Expression{source: name, fields: []string{name}, tree: &ast.IdentifierNode{Value: variable(0)}}
}

// Arguments compiles a list of expressions with commas between them.
func Arguments(source string) ([]*Expression, error) {
	tree, err := parser.Parse("[" + source + "]")
	if err != nil {
		return nil, explain(err)
	}
	list, ok := tree.Node.(*ast.ArrayNode)
	if !ok {
		return nil, &Error{Message: "the brackets do not match"}
	}
	arguments := make([]*Expression, len(list.Nodes))
	for i, node := range list.Nodes {
		text := node.String()
		if len(list.Nodes) == 1 {
			text = source
		}
		if arguments[i], err = Compile(text); err != nil {
			return nil, err
		}
	}
	return arguments, nil
}

func (e *Expression) String() string { return e.source }

// Fields returns the names of the fields that the expression reads.
func (e *Expression) Fields() []string { return e.fields }

// Field returns the field's name if the expression is nothing else.
func (e *Expression) Field() (name string, ok bool) {
	if _, ok := e.tree.(*ast.IdentifierNode); ok {
		return e.fields[0], true
	}
	return "", false
}

// CanBeBool is false if the expression plainly gives something else.
func (e *Expression) CanBeBool() bool {
	if n, ok := e.tree.(*ast.BinaryNode); ok && slices.Contains([]string{"+", "-", "*", "/", "%"}, n.Operator) {
		return false
	}
	kind := e.program.Node().Type().Kind()
	return kind == reflect.Bool || kind == reflect.Interface
}

// A Func evaluates an expression on a row. It is for one goroutine.
type Func func(row []topology.Value) (topology.Value, error)

// Bind returns the expression as a function of rows that have the given fields,
// which must include its own.
func (e *Expression) Bind(fields []string) Func {
	at := make([]int, len(e.fields))
	for i, name := range e.fields {
		at[i] = slices.Index(fields, name)
	}
	if _, ok := e.Field(); ok {
		i := at[0]
		return func(row []topology.Value) (topology.Value, error) { return row[i], nil }
	}
	slow, fast := e.machine(at), shortcutFor(e.tree, at)
	if fast == nil {
		return slow
	}
	return func(row []topology.Value) (topology.Value, error) {
		if v, ok := fast(row); ok {
			return box(v), nil
		}
		return slow(row)
	}
}

// BindCondition is Bind for an expression that must be true or false.
func (e *Expression) BindCondition(fields []string) func(row []topology.Value) (bool, error) {
	evaluate := e.Bind(fields)
	return func(row []topology.Value) (bool, error) {
		v, err := evaluate(row)
		if err == nil && unbox(v).Kind != batch.Bool {
			err = fmt.Errorf("%s is %s, and not true or false", e.source, show(v))
		}
		return unbox(v).Num == 1, err
	}
}

func (e *Expression) machine(at []int) Func {
	var machine vm.VM
	env, names := map[string]any{}, make([]string, len(at))
	for i := range names {
		names[i] = variable(i)
	}
	return func(row []topology.Value) (v topology.Value, err error) {
		for i, name := range names {
			env[name] = toGo(unbox(row[at[i]]))
		}
		result, err := machine.Run(e.program, env)
		if err == nil {
			v, err = FromGo(result)
		}
		if err == nil {
			return v, nil
		}
		var given strings.Builder
		for i, field := range e.fields {
			fmt.Fprintf(&given, "; %s is %s", field, show(row[at[i]]))
		}
		return v, fmt.Errorf("%s failed: %.300s%s", e.source, explain(err).Message, &given)
	}
}

func show(v topology.Value) string { return fmt.Sprintf("%.80s", batch.AppendJSON(nil, unbox(v))) }

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

func variable(i int) string { return "$" + strconv.Itoa(i) }

func isEnv(node ast.Node) bool {
	id, ok := node.(*ast.IdentifierNode)
	return ok && id.Value == "$env"
}

// checkCalls refuses a call of anything but expr's own functions, and methods.
func checkCalls(tree ast.Node) (err error) {
	ast.Walk(&tree, visitor(func(node *ast.Node) {
		if call, ok := (*node).(*ast.CallNode); ok {
			if id, ok := call.Callee.(*ast.IdentifierNode); ok {
				err = &Error{id.Location().From, fmt.Sprintf("there is no function %q%s", id.Value, suggest.Ending(id.Value, builtin.Names))}
			}
		}
	}))
	return err
}

// A namer turns the fields in a tree into numbered variables.
type namer struct {
	declared []string // by let
	fields   []string
}

func (n *namer) noteVariable(node *ast.Node) {
	if let, ok := (*node).(*ast.VariableDeclaratorNode); ok {
		n.declared = append(n.declared, let.Name)
	}
}

func (n *namer) Visit(node *ast.Node) {
	var field string
	switch at := (*node).(type) {
	case *ast.IdentifierNode:
		if isEnv(at) || slices.Contains(n.declared, at.Value) {
			return
		}
		if field = at.Value; field == "null" { // As JSON and YAML spell it.
			ast.Patch(node, &ast.NilNode{})
			return
		}
	case *ast.MemberNode:
		name, ok := at.Property.(*ast.StringNode)
		if !ok || !isEnv(at.Node) {
			return
		}
		field = name.Value
	default:
		return
	}
	if !slices.Contains(n.fields, field) {
		n.fields = append(n.fields, field)
	}
	ast.Patch(node, &ast.IdentifierNode{Value: variable(slices.Index(n.fields, field))})
}
