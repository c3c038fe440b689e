// Package strictjson reads a request's JSON, and refuses what it does not know in the API's terms.
// It also writes JSON without changing a payload's characters.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/duetime/duetime/jobs"
)

// Malformed is the error for text that is not the JSON of a request at all.
type Malformed string

func (m Malformed) Error() string { return string(m) }

// NewDecoder returns a decoder that refuses unknown fields.
func NewDecoder(text []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder
}

// Decode decodes the next value, and restates an error in the API's terms.
func Decode(decoder *json.Decoder, into any) error {
	err := decoder.Decode(into)
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The path has the Go names of embedded structs among the JSON ones.
		path := slices.DeleteFunc(strings.Split(mismatch.Field, "."), func(name string) bool { return name >= "A" && name < "a" })
		if len(path) == 0 || path[0] == "" {
			return Malformed("expected a JSON object, and found " + mismatch.Value)
		}
		return jobs.Invalid(strings.Join(path, "."), "must be %s, not %.80s", jsonType(mismatch.Type), mismatch.Value)
	}
	// encoding/json has no type for this error.
	if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		name, _ := strconv.Unquote(quoted)
		return UnknownField(name)
	}
	return Malformed("the body is not JSON: " + err.Error())
}

// Encode is [json.Marshal] without the escapes for HTML, which would change a payload's bytes.
// It is for a value that cannot fail: one of strings and numbers, or one that has come from JSON.
func Encode[T any](value T) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes())
}

// UnknownField refuses a field.
func UnknownField(name string) error {
	return jobs.Refusal(jobs.ErrInvalid, "unknown_field", fmt.Sprintf("%.80s", name), "is not a field of this request")
}

func jsonType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float64:
		return "a number"
	}
	return "a whole number"
}
