package pipeline_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/spate-stream/spate/pipeline/connectors"
)

const schemaPath = "../docs/pipeline.schema.json"

func TestTheSchemaIsCurrent(t *testing.T) {
	if committed, err := os.ReadFile(schemaPath); !bytes.Equal(committed, connectors.NewRegistry().Schema()) {
		t.Errorf("the schema is out of date (%v); run: go run ./cmd/spate schema > docs/pipeline.schema.json", err)
	}
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(source []byte) error {
		var document any
		if err := yaml.Unmarshal(source, &document); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(document)
	}
	eachArchive(t, "testdata/run/*.txtar", func(t *testing.T, archive *txtar.Archive) {
		if err := validate(archive.Files[0].Data); err != nil {
			t.Error(err)
		}
	})
	examples, _ := filepath.Glob("../examples/pipelines/*.yaml")
	if len(examples) == 0 {
		t.Error("there are no examples")
	}
	t.Setenv("INPUT", "in")
	for _, path := range examples {
		source, _ := os.ReadFile(path) // Load reports the error.
		if _, err := connectors.NewRegistry().Load(path); err != nil {
			t.Error(err)
		} else if err := validate(source); err != nil {
			t.Error(path, err)
		}
	}
	for _, wrong := range []string{
		`{bolts: {}}`,
		`{spouts: {a: {file: x, paralelism: 2}}}`,
		`{spouts: {a: {file: x, http: {}}}}`,
		`{spouts: {a: {file: {path: x, format: xml}}}}`,
		`{spouts: {a: {redis: {url: x, stream: s, password: hunter2}}}}`,
		`{spouts: {a: {file: x, event_time: {field: t, out_of_order: soon}}}}`,
	} {
		if validate([]byte(wrong)) == nil {
			t.Errorf("the schema allows %s", wrong)
		}
	}
}
