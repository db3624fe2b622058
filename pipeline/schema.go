package pipeline

import (
	"encoding/json"
	"reflect"
	"time"
)

// An object is part of a JSON Schema.
type object = map[string]any

var scalarTypes = []string{"string", "number", "boolean"}

func anyOf(choices ...object) object { return object{"anyOf": choices} }

// orVariable also lets a value be given by a variable.
func orVariable(o object) object { return anyOf(o, object{"$ref": "#/$defs/variable"}) }

// Schema returns the JSON Schema of the files that the registry can load, for editors.
func (r *Registry) Schema() []byte {
	secret := structSchema(reflect.TypeFor[secretSource]())
	secret["type"], secret["minProperties"], secret["maxProperties"] = "object", 1, 1
	schema := structSchema(reflect.TypeFor[document]())
	schema["$schema"], schema["title"] = "https://json-schema.org/draft/2020-12/schema", "Spate pipeline"
	schema["$defs"] = object{
		"spout":    stepSchema(reflect.TypeFor[spoutSettings](), r.spouts),
		"bolt":     stepSchema(reflect.TypeFor[boltSettings](), r.bolts),
		"format":   orVariable(anyOf(object{"enum": r.formats.Names()}, stepSchema(reflect.TypeFor[struct{}](), r.formats))),
		"secret":   secret,
		"variable": object{"type": "string", "pattern": `\$\{`},
		"duration": orVariable(anyOf(object{"const": 0}, object{"type": "string", "pattern": `^(0|\d+d|([\d.]+(ns|us|µs|ms|s|m|h))+)$`})),
	}
	text, err := json.MarshalIndent(schema, "", "  ")
	if err != nil {
		panic(err) // It holds only maps, lists, strings and numbers.
	}
	return append(text, '\n')
}

func stepSchema[Plan any](common reflect.Type, kinds Named[kind[Plan]]) object {
	schema := structSchema(common)
	var choices []object
	for _, k := range kinds {
		settings := schemaOf(k.Value.settings, "")
		settings["description"] = k.Value.doc
		schema["properties"].(object)[k.Name] = settings
		choices = append(choices, object{"required": []string{k.Name}})
	}
	schema["oneOf"] = choices
	return schema
}

func structSchema(t reflect.Type) object {
	properties := object{}
	schema := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	var required []string
	for _, k := range keysOf(t) {
		property := schemaOf(k.Value.Type, k.Value.Tag)
		property["description"] = k.Value.Tag.Get("doc")
		if properties[k.Name] = property; k.Value.required {
			required = append(required, k.Name)
			schema["type"], schema["required"] = "object", required
		}
	}
	return schema
}

// schemaOf mirrors decoder.decode.
func schemaOf(t reflect.Type, tag reflect.StructTag) object {
	switch pointer := reflect.New(t).Interface().(type) {
	case decodable:
		return pointer.schema()
	case *string:
		if allowed := enum(tag); len(allowed) > 0 {
			return orVariable(object{"enum": allowed})
		}
		return object{"type": scalarTypes}
	case *bool:
		return orVariable(object{"type": "boolean"})
	case *int:
		return orVariable(object{"type": "integer", "minimum": least(tag)})
	case *float64:
		return orVariable(object{"type": "number"})
	case *time.Duration:
		return object{"$ref": "#/$defs/duration"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), tag)
	case reflect.Slice:
		return anyOf(object{"type": "array", "items": schemaOf(t.Elem(), tag)}, schemaOf(t.Elem(), tag))
	}
	for _, k := range keysOf(t) {
		if k.Value.short {
			return anyOf(structSchema(t), schemaOf(k.Value.Type, k.Value.Tag))
		}
	}
	return structSchema(t)
}
