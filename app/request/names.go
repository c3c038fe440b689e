package request

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// Names is a list of names, held one to a line so that it is comparable. Empty means absent.
type Names string

// NamesOf is the inverse of [Names.List].
func NamesOf(list []string) Names { return Names(strings.Join(list, "\n")) }

// List returns the names, without any empty line.
func (n Names) List() []string {
	return slices.Collect(strings.FieldsFuncSeq(string(n), func(r rune) bool { return r == '\n' || r == '\r' }))
}

// MarshalJSON writes a list.
func (n Names) MarshalJSON() ([]byte, error) { return json.Marshal(n.List()) }

// UnmarshalJSON takes a list.
func (n *Names) UnmarshalJSON(data []byte) error {
	var list []string
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	if *n = NamesOf(list); !slices.Equal(n.List(), list) {
		return &json.UnmarshalTypeError{Value: "one with an empty name or a line break", Type: reflect.TypeFor[[]string]()}
	}
	return nil
}

// Schema describes the type in the OpenAPI document.
func (Names) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeArray, Items: &huma.Schema{Type: huma.TypeString}}
}
