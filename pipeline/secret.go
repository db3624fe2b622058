package pipeline

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const howToRefer = "which would be stored with the topology; refer to it with {env: NAME} or {file: PATH}, which each node resolves"

// A Secret names where the worker finds a value: {env: NAME} or {file: PATH}. Only
// that reference is in the file, so only it is ever stored or shown.
type Secret struct{ from secretSource }

type secretSource struct {
	Env  string `yaml:"env" doc:"A variable that each node passes to its workers, with spate node --worker-env."`
	File string `yaml:"file" doc:"A file on each node."`
}

// Given reports whether the setting is in the file.
func (s Secret) Given() bool { return s.from != secretSource{} }

// Get returns the value, or "" if none was given. Call it from a running task, and
// not while planning: the submitting machine need not have the secret.
func (s Secret) Get() (string, error) {
	if s.from.File != "" {
		data, err := os.ReadFile(s.from.File)
		if err != nil {
			return "", fmt.Errorf("read a secret: %w", err)
		}
		return strings.TrimRight(string(data), "\r\n"), nil
	}
	value, set := os.LookupEnv(s.from.Env)
	if !set && s.Given() {
		return "", fmt.Errorf("the secret variable %s is not set; a node passes it to its workers with: spate node --worker-env %[1]s", s.from.Env)
	}
	return value, nil
}

func (s *Secret) decode(d *decoder, n *yaml.Node) {
	if n.Kind != yaml.MappingNode {
		d.fail(n, "this is a secret, %s", howToRefer)
		return
	}
	before := len(d.mistakes.List)
	d.settings(n, reflect.ValueOf(&s.from).Elem(), nil, nil)
	if (s.from.Env == "") == (s.from.File == "") && len(d.mistakes.List) == before {
		d.fail(n, "a secret has either env or file")
	}
	s.from.File = d.secretPath(s.from.File)
}

func (*Secret) schema() object { return object{"$ref": "#/$defs/secret"} }

// A Setting is text that may be a secret, as a URL may. It is either written out or
// a Secret, and is a mistake if it is written out with a password in it.
type Setting struct {
	// Text is empty for a secret.
	Text   string
	Secret Secret
}

// Get returns the text or the secret; see Secret.Get.
func (s Setting) Get() (string, error) {
	if s.Secret.Given() {
		return s.Secret.Get()
	}
	return s.Text, nil
}

const secretWords = `(?:password|passwd|secret|token|api[-_]?key|access[-_]?key|private[-_]?key|authorization|cookie|signature)`

var (
	holdsPassword = regexp.MustCompile(`(?i)://[^/@:]*:[^@/]+@|` + secretWords + `\s*=\s*[^&\s]|^(?:bearer|basic) \S+$`)
	namesSecret   = regexp.MustCompile(`(?i)` + secretWords + `$`)
)

func (s *Setting) decode(d *decoder, n *yaml.Node) {
	if n.Kind == yaml.MappingNode {
		s.Secret.decode(d, n)
		return
	}
	var ok bool
	if s.Text, ok = d.text(n, verbatim); ok && holdsPassword.MatchString(s.Text) {
		d.fail(n, "this holds a password or a token, %s", howToRefer)
	}
}

func (s *Setting) schema() object { return anyOf(object{"type": scalarTypes}, s.Secret.schema()) }

// Resolvers returns the Get of each setting. It is a mistake to write out one whose
// name says that it is a secret, as Authorization and DB_PASSWORD do.
func (s *Step) Resolvers(settings Named[Setting]) map[string]func() (string, error) {
	resolvers := map[string]func() (string, error){}
	for i, e := range settings {
		if resolvers[e.Name] = e.Value.Get; e.Value.Text != "" && namesSecret.MatchString(e.Name) {
			s.Mistake(&settings[i].Value, "%s is a secret, %s", e.Name, howToRefer)
		}
	}
	return resolvers
}

// SecretPath is DataPath for a file, such as a key, that must never be uploaded. It
// leaves "" as it is.
func (s *Step) SecretPath(path string) string { return s.secretPath(path) }

func (d *decoder) secretPath(path string) string {
	if path != "" {
		path = d.absolute(path)
		d.secretFiles = append(d.secretFiles, path)
	}
	return path
}
