package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"unicode/utf8"

	"github.com/duetime/duetime/internal/server/strictjson"
	"github.com/duetime/duetime/jobs"
)

// defaultMaxBody has room for the largest payload, escaped, with its headers.
const defaultMaxBody = 1 << 20

// JSONBody is the request's body, for a route's input to embed. huma's own
// would be decoded twice, and refuse a null or curl's default content type.
// The tags of T make its schema, but are not enforced: the called function checks.
type JSONBody[T any] struct{ JSON T }

func (b *JSONBody[T]) body() any { return &b.JSON }

// PathName is the input of a route that has only a name in its path.
type PathName struct {
	Name string `path:"name"`
}

// Named is the input of a route that has a name in its path, and a body.
type Named[T any] struct {
	Name string `path:"name"`
	JSONBody[T]
}

// PageQuery asks for a page of a list.
type PageQuery struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"500" doc:"100 by default."`
	Cursor string `query:"cursor" doc:"The next_cursor of the page before."`
}

// Page returns the query as the library takes it.
func (q PageQuery) Page() jobs.Page { return jobs.Page{Limit: q.Limit, Cursor: q.Cursor} }

type bodied interface{ body() any }

// selfDecoding is a body that needs more than the tags of its fields.
type selfDecoding interface{ Decode(*json.Decoder) error }

// Read checks the query that huma has put into a route's input, and adds the body.
func (op Operation) Read(r *http.Request, in any) error {
	if err := checkQuery(r.URL.RawQuery); err != nil || r.Method == http.MethodGet {
		return err
	}
	if in, has := in.(bodied); has {
		return decodeBody(r, cmp.Or(op.MaxBody, defaultMaxBody), in.body())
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
		return strictjson.Malformed("the query is not percent-encoded: " + err.Error())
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
	decoder := strictjson.NewDecoder(text)
	if body, ok := into.(selfDecoding); ok {
		err = body.Decode(decoder)
	} else {
		err = strictjson.Decode(decoder, into)
	}
	if err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return strictjson.Malformed("the body goes on after its JSON object")
	}
	return nil
}

func readBody(r *http.Request, limit int64) ([]byte, error) {
	var text []byte
	if r.Body != nil && r.ContentLength <= limit {
		var err error
		if text, err = io.ReadAll(io.LimitReader(r.Body, limit+1)); err != nil {
			return nil, strictjson.Malformed("the body was cut short, or came too slowly")
		}
	}
	switch {
	case max(r.ContentLength, int64(len(text))) > limit:
		return nil, jobs.Refusal(jobs.ErrTooLarge, "too_large", "", "the body is over the limit of %d MiB", limit>>20)
	case !utf8.Valid(text):
		return nil, strictjson.Malformed("the body is not UTF-8")
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), nil
}

// NonEmpty is optional text whose absence means more than any value: no key
// prefix, or a new id at each retry. An empty one is taken for an unset variable.
type NonEmpty string

// UnmarshalJSON refuses an empty string.
func (n *NonEmpty) UnmarshalJSON(data []byte) error {
	if string(data) == `""` {
		return &json.UnmarshalTypeError{Value: "an empty string", Type: reflect.TypeFor[string]()}
	}
	return json.Unmarshal(data, (*string)(n))
}
