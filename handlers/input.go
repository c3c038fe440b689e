package handlers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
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

// selfDecoding is a body that needs more than the tags of its fields.
type selfDecoding interface{ decode(*json.Decoder) error }

// read checks the query that huma has put into a route's input, and adds the body.
func (op operation) read(r *http.Request, in any) error {
	if err := checkQuery(r.URL.RawQuery); err != nil || r.Method == http.MethodGet {
		return err
	}
	if in, has := in.(bodied); has {
		return decodeBody(r, cmp.Or(op.maxBody, defaultMaxBody), in.body())
	}
	return decodeBody(r, defaultMaxBody, new(struct{})) // A change must not go ahead without a field such as dry_run.
}

// checkQuery refuses what net/url and huma would drop in silence, which would widen a filter.
func checkQuery(text string) error {
	if text == "" {
		return nil
	}
	query, err := url.ParseQuery(text)
	if err != nil {
		return malformed("the query is not percent-encoded: " + err.Error())
	}
	for name, values := range query {
		if len(values) > 1 {
			return jobs.Invalid(name, "is given %d times, and takes one value", len(values))
		}
	}
	return nil
}

// decodeBody reads JSON, whatever the content type says. No body is an empty object.
func decodeBody(r *http.Request, limit int64, into any) error {
	text, err := readBody(r, limit)
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	decoder := strictDecoder(text)
	if body, ok := into.(selfDecoding); ok {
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

func strictDecoder(text []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder
}

func readBody(r *http.Request, limit int64) ([]byte, error) {
	var text []byte
	if r.Body != nil && r.ContentLength <= limit {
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
