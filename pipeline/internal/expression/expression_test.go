package expression

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spate-stream/spate/topology"
)

var (
	fields = []string{"count", "big", "huge", "name", "none", "user", "time", "user-agent"}
	sample = row{
		topology.Int(3), topology.Int(int64(1<<53 + 1)), topology.Int(uint64(math.MaxUint64)), topology.String("Ada"), topology.Null(),
		topology.Map(map[string]topology.Value{"id": topology.Int(7)}), topology.Time(time.Unix(3600, 0)), topology.String("curl/8"),
	}
)

func TestResults(t *testing.T) {
	for source, want := range map[string]string{
		`count + count([1, 2], # > 1)`:         "4",
		`big + 2`:                              "9007199254740995",
		`big == 9007199254740992.0`:            "false",
		`huge - 1`:                             "18446744073709551614",
		`huge == -1 || huge < count`:           "false",
		`huge % 10`:                            "5",
		`9223372036854775807 + count`:          "9223372036854775810",
		`none == null && none == nil`:          "true",
		`none ?? name`:                         "Ada",
		`none?.id`:                             "null",
		`user.id * 2`:                          "14",
		`let n = count * 2; n + 1`:             "7",
		`$env["user-agent"] startsWith "curl"`: "true",
		`time.Hour()`:                          "1",
		`time + duration("1h") - time`:         "3600",
		`{parts: split(name, "d"), n: -count}`: `{"n":-3,"parts":["A","a"]}`,
		`huge + 1`:                             "huge + 1 failed: 18446744073709551616 does not fit 64 bits; huge is 18446744073709551615",
		`none > 1`:                             "none > 1 failed: invalid operation: <nil> > int; none is null",
		`count % 0`:                            "count % 0 failed: division by zero; count is 3",
	} {
		e, err := Compile(source)
		if err != nil {
			t.Errorf("%s: %v", source, err)
			continue
		}
		v, err := e.Bind(fields)(sample)
		got := v.String()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", source, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for source, want := range map[string]Error{
		`a = 1`:         {2, "write =="},
		`1 + lowr(a)`:   {4, `did you mean "lower"?`},
		`"a" * 2`:       {4, "invalid operation"},
		`$env[a]`:       {0, "in quotes"},
		`a matches "("`: {2, "missing closing )"},
	} {
		_, err := Compile(source)
		if got, ok := errors.AsType[*Error](err); !ok || got.Offset != want.Offset || !strings.Contains(got.Message, want.Message) {
			t.Errorf("%s gave %#v, want %v", source, err, want)
		}
	}
}

func TestCommonExpressionsAllocateNothing(t *testing.T) {
	for _, source := range []string{`name`, `name != "HEAD" && big >= 500`, `name in ["a", "b"] ? user.id * 1000 : count / 2.5`, `(none ?? 0) + big`} {
		e, err := Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		f := e.Bind(fields)
		if n := testing.AllocsPerRun(10, func() { _, err = f(sample) }); n > 0 || err != nil {
			t.Errorf("%s: %v allocations, error %v", source, n, err)
		}
	}
}

func drawSource(t *rapid.T, depth int) string {
	pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }
	if depth == 0 {
		return pick("a", "b", "c", "a", "b", "c", "0", "2", "2.0", `"x"`, "true", "nil")
	}
	operand := func() string { return "(" + drawSource(t, rapid.IntRange(0, depth-1).Draw(t, "")) + ")" }
	switch pick("unary", "binary", "binary", "suffix", "conditional") {
	case "unary":
		return pick("!", "-", "len", "lower", "upper", "trim", "int") + operand()
	case "suffix":
		return operand() + pick(".k", ".z", " in [1, 2]", ` not in ["x", ""]`, ` matches "^x"`)
	case "conditional":
		return operand() + "?" + operand() + ":" + operand()
	}
	return operand() + pick("==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "&&", "||", "??", "contains", "startsWith", "endsWith") + operand()
}

func TestShortcutsAgreeWithTheMachine(t *testing.T) {
	values := slices.Concat(sample, row{
		topology.Int(0), topology.Int(-1), topology.Int(2), topology.Int(math.MaxInt64), topology.Int(math.MinInt64), topology.Int(1 << 32),
		topology.Float(2.0), topology.Float(0.0), topology.Float(float64(1 << 53)), topology.Float(math.NaN()), topology.Float(math.Inf(1)),
		topology.Bool(true), topology.Bool(false), topology.String(""), topology.String(" xÉ"), topology.String("12"), topology.Bytes([]byte("x")),
		topology.Time(time.Unix(3600, 1)), topology.List(), topology.Map(map[string]topology.Value{"k": topology.Int(2)}),
	})
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			e, err := Compile(drawSource(t, rapid.IntRange(1, 2).Draw(t, "depth")))
			if err != nil {
				continue
			}
			at := []int{0, 1, 2}[:len(e.fields)]
			fast, slow := shortcutFor(e.tree, at), e.machine(at)
			for range 40 {
				r := rapid.SliceOfN(rapid.SampledFrom(values), 3, 3).Draw(t, "row")
				if got, ok := fast(r); ok {
					if want, err := slow(r); err != nil || want.Kind() != box(got).Kind() || want.String() != box(got).String() {
						t.Fatalf("%s on %v: the shortcut gave %v, and the machine %v, %v", e, r, box(got), want, err)
					}
				}
			}
		}
	})
}
