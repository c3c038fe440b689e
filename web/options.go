package web

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/duetime/duetime/app/request"
)

// An option is a field of [request.Template] that has a label. Forms and the task's
// page lay these out by themselves, so a new one needs only its words in zh.json.
type option struct {
	Name, Label, Hint string
	Example           string
	Text              string // its value, or nothing if it is not set
	binding           binding
}

// optionsOf returns the options of a template, bound to it.
func optionsOf(t *request.Template) (options []option) {
	for field, value := range reflect.ValueOf(t).Elem().Fields() {
		o := option{Label: field.Tag.Get("label"), Hint: field.Tag.Get("doc")}
		if o.Label == "" {
			continue
		}
		o.Name, _, _ = strings.Cut(field.Tag.Get("json"), ",")
		switch to := value.Addr().Interface().(type) {
		case *string:
			o.binding = bindText(o.Name, to)
		case *request.Duration:
			o.binding, o.Example = bindText(o.Name, to), "1h"
		case **int:
			o.binding = bindCount(o.Name, to)
		case **float64:
			o.binding = bindRate(o.Name, to)
		default:
			panic(fmt.Sprintf("web: no input for the option %s, of type %s", o.Name, field.Type))
		}
		o.Text = o.binding.text
		options = append(options, o)
	}
	return options
}

func bindOptions(t *request.Template) (all bindings) {
	for _, o := range optionsOf(t) {
		all = append(all, o.binding)
	}
	return all
}
