package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/duetime/duetime/jobs"
)

// Success is what a reply must be for its callback to succeed. All that is given must hold.
type Success struct {
	// Status lists the statuses that are accepted. Without it, any 2xx is.
	Status []int `json:"status,omitempty"`
	// Body is the whole body, apart from white space around it.
	Body *string `json:"body,omitempty"`
	// JSON is an object whose members the body has. Objects within it are
	// matched in the same way, and numbers by their value.
	JSON json.RawMessage `json:"json,omitempty"`
}

const maxRule = 8 << 10

// checked returns the rule as it is stored, which for an empty one is nil.
func (s *Success) checked() (*Success, error) {
	if s == nil {
		return nil, nil
	}
	rule := *s
	if rule.JSON = bytes.TrimSpace(rule.JSON); len(rule.JSON) == 0 || string(rule.JSON) == "null" {
		rule.JSON = nil
	}
	noStatus := func(status int) bool { return status < 200 || status > 599 }
	switch {
	case rule.Status == nil && rule.Body == nil && rule.JSON == nil:
		return nil, nil
	case rule.Status != nil && (len(rule.Status) == 0 || slices.ContainsFunc(rule.Status, noStatus)):
		return nil, jobs.Invalid("success.status", "must be a list of statuses from 200 to 599")
	case rule.Body != nil && !utf8.ValidString(*rule.Body):
		return nil, jobs.Invalid("success.body", "is not UTF-8")
	case rule.JSON != nil && (rule.JSON[0] != '{' || !json.Valid(rule.JSON)):
		return nil, jobs.Invalid("success.json", "must be a JSON object")
	}
	switch text := encode(rule); {
	case len(text) > maxRule:
		return nil, jobs.Refusal(jobs.ErrTooLarge, "too_large", "success", "is over the limit of 8 KiB")
	case unstorable.Match(text):
		return nil, jobs.Invalid("success", "has a NUL or an escaped surrogate: write such a character as itself")
	}
	return &rule, nil
}

// unstorable matches the escapes that PostgreSQL may refuse when it reads the rule for a task's history.
var unstorable = regexp.MustCompile(`(?i)\\u(0000|d[89a-f])`)

// readsBody reports whether the outcome depends on a reply's body.
func (s *Success) readsBody() bool { return s != nil && (s.Body != nil || s.JSON != nil) }

func (s *Success) accepts(status int) bool {
	if s == nil || s.Status == nil {
		return status/100 == 2
	}
	return slices.Contains(s.Status, status)
}

// brokenBy names the part of the rule that a body breaks, or returns "". It quotes the rule, and never the body.
func (s *Success) brokenBy(body []byte, whole bool) string {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	switch {
	case !s.readsBody():
		return ""
	case !whole && s.Body != nil:
		return "success.body cannot hold: the body was cut short, or is over 64 KiB"
	case !whole:
		return "success.json cannot hold: the body was cut short, or is over 64 KiB"
	case s.Body != nil && string(body) != strings.TrimSpace(*s.Body):
		return fmt.Sprintf("success.body asks for %.200q", *s.Body)
	case s.JSON != nil && (!json.Valid(body) || !contains(body, s.JSON)):
		return fmt.Sprintf("success.json asks for %.200s", s.JSON)
	}
	return ""
}

// contains reports whether one JSON value has all that another does. Both are valid.
func contains(got, want json.RawMessage) bool {
	switch want[0] {
	case '{':
		gotMembers, wanted, ok := both[map[string]json.RawMessage](got, want)
		for name, value := range wanted {
			ok = ok && gotMembers[name] != nil && contains(gotMembers[name], value)
		}
		return ok
	case '[':
		gotItems, wanted, ok := both[[]json.RawMessage](got, want)
		return ok && slices.EqualFunc(gotItems, wanted, contains)
	case '"':
		gotText, wanted, ok := both[string](got, want)
		return ok && gotText == wanted
	}
	// A float64 would take two long ids for one.
	gotNumber, _, gotErr := big.ParseFloat(string(got), 10, 256, big.ToNearestEven)
	wanted, _, wantErr := big.ParseFloat(string(want), 10, 256, big.ToNearestEven)
	return bytes.Equal(got, want) || gotErr == nil && wantErr == nil && gotNumber.Cmp(wanted) == 0
}

// both decodes two values, if they are of one JSON type.
func both[T any](a, b json.RawMessage) (first, second T, ok bool) {
	ok = a[0] == b[0] && json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil
	return first, second, ok
}
