package api

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/invopop/jsonschema"

	"github.com/spate-stream/spate/client"
	"github.com/spate-stream/spate/internal/rpc"
)

// A call describes a route for OpenAPI. A test keeps calls in step with the routes.
type call struct {
	pattern, id string
	scope       client.Scope
	summary     string
	query       []parameter
	body, reply content
}

// content gives the schema for each media type.
type content map[string]media

type media struct {
	Schema *jsonschema.Schema `json:"schema"`
}

type parameter struct {
	Name        string             `json:"name"`
	In          string             `json:"in"`
	Required    bool               `json:"required,omitempty"`
	Description string             `json:"description,omitempty"`
	Schema      *jsonschema.Schema `json:"schema"`
}

type body struct {
	Ref         string  `json:"$ref,omitempty"`
	Description string  `json:"description,omitempty"`
	Content     content `json:"content,omitempty"`
}

type operation struct {
	ID         string                      `json:"operationId"`
	Summary    string                      `json:"summary"`
	Security   []map[string][]client.Scope `json:"security"`
	Parameters []parameter                 `json:"parameters,omitempty"`
	Body       body                        `json:"requestBody,omitzero"`
	Responses  map[string]body             `json:"responses"`
}

func schemaOf[T any](mediaType string) content {
	r := jsonschema.Reflector{Anonymous: true, DoNotReference: true, AllowAdditionalProperties: true, RequiredFromJSONSchemaTags: true}
	schema := r.Reflect(new(T))
	schema.Version = ""
	return content{mediaType: {schema}}
}

func jsonOf[T any]() content  { return schemaOf[T]("application/json") }
func linesOf[T any]() content { return schemaOf[T]("application/x-ndjson") }

func query(name, kind, description string) parameter {
	p := parameter{Name: name, In: "query", Description: description, Schema: &jsonschema.Schema{Type: kind}}
	if kind == "array" {
		p.Schema.Items = &jsonschema.Schema{Type: "string"}
	}
	return p
}

var wildcard = regexp.MustCompile(`\{(\w+)\}`)

func (c call) operation() operation {
	o := operation{
		ID: c.id, Summary: c.summary, Security: []map[string][]client.Scope{}, Parameters: c.query, Body: body{Content: c.body},
		Responses: map[string]body{"200": {Description: "Done.", Content: c.reply}, "default": {Ref: "#/components/responses/failure"}},
	}
	if c.scope != public {
		o.Security = append(o.Security, map[string][]client.Scope{"token": {c.scope}})
	}
	text := &jsonschema.Schema{Type: "string"}
	for _, name := range wildcard.FindAllStringSubmatch(c.pattern, -1) {
		o.Parameters = append(o.Parameters, parameter{Name: name[1], In: "path", Required: true, Schema: text})
	}
	if _, change := c.body["application/json"]; change && c.scope == client.ScopeAdmin && c.id != "grant" {
		o.Parameters = append(o.Parameters, parameter{Name: client.RequestIDHeader, In: "header", Description: "Makes a repeat harmless.", Schema: text})
	}
	return o
}

type document struct {
	OpenAPI    string                          `json:"openapi"`
	Info       map[string]string               `json:"info"`
	Paths      map[string]map[string]operation `json:"paths"`
	Components struct {
		Responses map[string]body              `json:"responses"`
		Security  map[string]map[string]string `json:"securitySchemes"`
	} `json:"components"`
}

var openAPI = sync.OnceValues(func() (json.RawMessage, error) {
	d := document{OpenAPI: "3.1.0", Info: map[string]string{"title": "Spate", "version": "1"}, Paths: map[string]map[string]operation{}}
	d.Components.Responses = map[string]body{"failure": {Description: "A failure, whose code says what to do.", Content: jsonOf[rpc.Error]()}}
	d.Components.Security = map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}}
	for _, c := range calls() {
		method, path, _ := strings.Cut(c.pattern, " ")
		if d.Paths[path] == nil {
			d.Paths[path] = map[string]operation{}
		}
		d.Paths[path][strings.ToLower(method)] = c.operation()
	}
	return json.Marshal(d)
})

func describeAPI(*http.Request) (json.RawMessage, error) { return openAPI() }
