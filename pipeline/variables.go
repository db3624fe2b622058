package pipeline

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// reference matches $${, which is a plain ${; ${NAME}; ${NAME:-default}; and a ${ that is none of them.
var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^}]*)?\})?`)

// A quoter spells a variable's value for its place, which is after the given text.
type quoter func(before, value string) string

func verbatim(_, value string) string { return value }

// expand fills in the variables of a scalar. The YAML has been parsed by then, so
// no value can change its structure.
func (d *decoder) expand(n *yaml.Node, quote quoter) (string, bool) {
	var text strings.Builder
	ok, done := true, 0
	for _, m := range reference.FindAllStringSubmatchIndex(n.Value, -1) {
		text.WriteString(n.Value[done:m[0]])
		done = m[1]
		at := within(n, m[0])
		switch {
		case n.Value[m[0]+1] == '$':
			text.WriteString("${")
		case m[2] < 0:
			ok = false
			d.mistakes.add(at, "write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${")
		case namesSecret.MatchString(n.Value[m[2]:m[3]]):
			ok = false
			d.mistakes.add(at, "%s is a secret, %s", n.Value[m[2]:m[3]], howToRefer)
		default:
			name := n.Value[m[2]:m[3]]
			value, set := d.variable(name)
			if m[4] >= 0 && value == "" {
				value, set = n.Value[m[4]+len(":-"):m[5]], true
			}
			if !set {
				ok = false
				d.mistakes.add(at, "the variable %s is not set; set it for this command, or give a default with ${%s:-value}", name, name)
			}
			text.WriteString(quote(text.String(), value))
		}
	}
	return text.String() + n.Value[done:], ok
}

// within returns the place of a character in a scalar, or of the scalar itself if
// that is a block of lines.
func within(n *yaml.Node, offset int) place {
	switch {
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		offset = 0
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		offset++
	}
	return place{n.Line, n.Column + offset}
}

var (
	plainLiteral = regexp.MustCompile(`^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$`)
	escaper      = strings.NewReplacer(`\`, `\\`, `"`, `\x22`, `'`, `\x27`, "\n", `\n`, "\r", `\r`)
)

// inExpression keeps a value from being read as code: it is part of the string
// that it stands in, or else a number, a bool or a string of its own.
func inExpression(before, value string) string {
	var open byte
	for i := 0; i < len(before); i++ {
		switch c := before[i]; {
		case open == 0 && strings.IndexByte("\"'`", c) >= 0:
			open = c
		case c == open:
			open = 0
		case c == '\\' && open != '`':
			i++
		}
	}
	switch {
	case open == '`':
		return strings.ReplaceAll(value, "`", "``")
	case open != 0:
		return escaper.Replace(value)
	case plainLiteral.MatchString(value):
		return value
	}
	return `"` + escaper.Replace(value) + `"`
}
