// Package typings writes duetime.d.ts, the types that an editor needs for a function.
package typings

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/duetime/duetime/app/request"
)

//go:embed duetime.d.ts
var written string

// Declarations returns the file. A new task's fields are those of [request.Task].
func Declarations() string {
	const indent = "    "
	return strings.Replace(written, indent+"fields: never; // typings.go writes them here.\n", members(reflect.TypeFor[request.Task](), indent), 1)
}

// members declares the fields that a struct has in JSON.
func members(of reflect.Type, indent string) string {
	var text strings.Builder
	for _, field := range reflect.VisibleFields(of) {
		if field.Anonymous {
			continue
		}
		if doc := field.Tag.Get("doc"); doc != "" {
			fmt.Fprintf(&text, "%s/** %s */\n", indent, doc)
		}
		name, _, optional := strings.Cut(field.Tag.Get("json"), ",omit")
		if optional {
			name += "?"
		}
		declared := typeScript(field.Type, indent)
		if values := field.Tag.Get("enum"); values != "" {
			declared = `"` + strings.ReplaceAll(values, ",", `" | "`) + `"`
		}
		fmt.Fprintf(&text, "%s%s: %s;\n", indent, name, declared)
	}
	return text.String()
}

func typeScript(of reflect.Type, indent string) string {
	switch of {
	case reflect.TypeFor[request.Duration]():
		return "Duration"
	case reflect.TypeFor[request.Durations]():
		return "Duration[]"
	case reflect.TypeFor[request.Instant]():
		return "string | number | Date"
	case reflect.TypeFor[json.RawMessage]():
		return "unknown"
	}
	switch of.Kind() {
	case reflect.Pointer:
		return typeScript(of.Elem(), indent)
	case reflect.Slice:
		return typeScript(of.Elem(), indent) + "[]"
	case reflect.Map:
		return "Record<string, " + typeScript(of.Elem(), indent) + ">"
	case reflect.Struct:
		return "{\n" + members(of, indent+"  ") + indent + "}"
	case reflect.String:
		return "string"
	case reflect.Bool:
		return "boolean"
	}
	return "number"
}
