package pipeline

import (
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	syntaxError  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	bareVariable = regexp.MustCompile(`^[^#"'$]*[\[{][^#"'$]*(\$\{)`)
)

// syntaxHints are the usual slips, each with what a line that has it looks like.
var syntaxHints = []struct {
	line *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`^ *[\w-]+:[^\s]`), "put a space after the colon"},
	{regexp.MustCompile(`: +[!*&@%]`), "a value that starts with !, *, &, @ or % needs quotes"},
	{regexp.MustCompile(`^ *[\w-]+: +("[^"]*"|'[^']*') *[^\s#]`), "a value that starts with a quote must be in other quotes as a whole"},
	{regexp.MustCompile(`^ *[\w-]+: +[^\s{\["'][^#]*: `), `a value that holds ": " needs quotes`},
	{regexp.MustCompile(`^[^{\["']*$`), "check the indentation"},
}

// explainSyntax reports an error of the YAML parser. That gives no column, and often the line
// on which a block starts, so the mistake is looked for where the same error first appears.
func explainSyntax(err error, source []byte, m *Mistakes) {
	lines := strings.SplitAfter(strings.TrimRight(string(source), "\n"), "\n")
	from, message := 0, err.Error()
	if match := syntaxError.FindStringSubmatch(message); match != nil {
		line, _ := strconv.Atoi(match[1])
		from, message = min(max(line, 1), len(lines))-1, message[len(match[0]):]
	}
	i := from + sort.Search(len(lines)-from-1, func(n int) bool {
		again := yaml.Unmarshal([]byte(strings.Join(lines[:from+n+1], "")), new(yaml.Node))
		return again != nil && again.Error() == err.Error()
	})
	if match := bareVariable.FindStringSubmatchIndex(lines[i]); match != nil {
		m.add(place{i + 1, match[2] + 1}, `between braces or brackets a variable needs quotes, as in "${NAME}"`)
		return
	}
	for _, h := range syntaxHints {
		if h.line.MatchString(lines[i]) {
			message += "; " + h.hint
			break
		}
	}
	m.add(place{i + 1, len(lines[i]) - len(strings.TrimLeft(lines[i], " ")) + 1}, "this is not valid YAML: %s", message)
}
