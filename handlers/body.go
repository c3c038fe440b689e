package handlers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/duetime/duetime/jobs"
)

// defaultMaxBody has room for the largest payload, escaped, with its headers.
const defaultMaxBody = 1 << 20

// jsonBody, embedded in a route's input, is the request's body. huma's own
// would be decoded twice, and refuse a null or curl's default content type.
// The tags of T make its schema, but are not enforced: the called function checks.
type jsonBody[T any] struct{ JSON T }

func (b *jsonBody[T]) body() any { return &b.JSON }

type bodied interface{ body() any }

// piecewise is a body that decodes itself part by part.
type piecewise interface{ decode(*json.Decoder) error }

// decodeBody reads JSON, whatever the content type says. No body is an empty object.
func decodeBody(r *http.Request, limit int64, into any) error {
	text, err := readBody(r, limit)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if body, ok := into.(piecewise); ok {
		err = body.decode(decoder)
	} else {
		err = decodeValue(decoder, into)
	}
	if err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return malformed("the body goes on after its JSON object")
	}
	return nil
}

func readBody(r *http.Request, limit int64) ([]byte, error) {
	var text []byte
	if r.ContentLength <= limit {
		var err error
		if text, err = io.ReadAll(io.LimitReader(r.Body, limit+1)); err != nil {
			return nil, malformed("the body was cut short, or came too slowly")
		}
	}
	switch {
	case max(r.ContentLength, int64(len(text))) > limit:
		return nil, &jobs.Error{Kind: jobs.ErrTooLarge, Code: "too_large", Detail: fmt.Sprintf("the body is over the limit of %d MiB", limit>>20)}
	case !utf8.Valid(text):
		return nil, malformed("the body is not UTF-8")
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), nil
}

// decodeValue decodes the next value, and restates an error in the API's terms.
func decodeValue(decoder *json.Decoder, into any) error {
	err := decoder.Decode(into)
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The path has the Go names of embedded structs among the JSON ones.
		path := slices.DeleteFunc(strings.Split(mismatch.Field, "."), func(name string) bool { return name >= "A" && name < "a" })
		if len(path) == 0 || path[0] == "" {
			return malformed("expected a JSON object, and found " + mismatch.Value)
		}
		return jobs.Invalid(strings.Join(path, "."), "must be %s, not %.80s", jsonType(mismatch.Type), mismatch.Value)
	}
	// encoding/json has no type for this error.
	if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		name, _ := strconv.Unquote(quoted)
		return unknownField(name)
	}
	return malformed("the body is not JSON: " + err.Error())
}

func unknownField(name string) error {
	return &jobs.Error{Kind: jobs.ErrInvalid, Code: "unknown_field", Field: fmt.Sprintf("%.80s", name), Detail: "is not a field of this request"}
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

func malformed(detail string) error { return newProblem(http.StatusBadRequest, "malformed", detail) }
