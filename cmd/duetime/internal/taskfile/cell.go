package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// textPrefix, at the start of a cell, makes a spreadsheet keep the cell as text.
const textPrefix = "'"

var (
	scientific  = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$`)
	wholeNumber = regexp.MustCompile(`^0*(\d{1,9})(?:[.,]0{1,2})?$`)
	numberLike  = regexp.MustCompile(`^[\d.][\d.,:/eE+-]*$`)
	shortNumber = regexp.MustCompile(`^(0|[1-9]\d{0,10})$`)
)

// nulls are what databases and their tools write in a cell that has no value.
var nulls = []string{`\N`, "NULL", "null"}

// isNull reports whether the cell stands for no value. As a payload or a body,
// null in lower case is JSON to be sent.
func (f field) isNull(cell string) bool {
	cell = strings.TrimSpace(cell)
	return slices.Contains(nulls, cell) && !f.isJSONNull(cell)
}

func (f field) isJSONNull(s string) bool {
	return s == "null" && (f.name == "payload" || f.name == "body")
}

// needsPrefix reports whether s would not survive as a bare cell: a spreadsheet
// would run it as a formula or rewrite it as a number or date, or an import
// would trim it or take it for a null. Text that starts with the prefix already needs
// a second one.
func needsPrefix(s string) bool {
	s = strings.TrimLeft(s, textPrefix)
	return s != "" && (strings.ContainsAny(s[:1], "=+-@") ||
		s != strings.TrimSpace(s) || slices.Contains(nulls, s) ||
		numberLike.MatchString(s) && !shortNumber.MatchString(s))
}

func (f field) toCell(t task) string {
	if !t.has(f.name) {
		return ""
	}
	s := string(t[f.name])
	if f.cellType == text {
		s = t.text(f.name)
	}
	if needsPrefix(s) && !f.isJSONNull(s) {
		s = textPrefix + s
	}
	// encoding/csv drops one CR before each LF as it reads, even within quotes.
	return strings.ReplaceAll(s, "\r\n", "\r\r\n")
}

// fromCell returns the JSON for a cell. Its errors leave out values that may be
// secret.
func (f field) fromCell(cell string) (json.RawMessage, error) {
	s, prefixed := strings.CutPrefix(cell, textPrefix)
	if !prefixed || !needsPrefix(s) {
		s = strings.TrimSpace(cell)
		if f.use != readOnly && scientific.MatchString(s) {
			return nil, fmt.Errorf("%.40q is a number that a spreadsheet has rounded: format the column as text and fill it again", s)
		}
		if f.name == "body" {
			s = cell
		}
	}

	switch f.cellType {
	case text:
		return quote(s), nil
	case integer:
		m := wholeNumber.FindStringSubmatch(s)
		if m == nil {
			return nil, fmt.Errorf("%.40q is not a whole number", s)
		}
		return []byte(m[1]), nil
	case boolean:
		if s = strings.ToLower(s); s != "true" && s != "false" {
			return nil, fmt.Errorf("%.40q is not true or false", s)
		}
	case anyJSON:
		if !json.Valid([]byte(s)) {
			return nil, errors.New("is not JSON: correct it, or put other text in a body column")
		}
	case object:
		if m := wholeNumber.FindStringSubmatch(s); m != nil && f.name == "retry" {
			return retryOf([]byte(m[1])), nil
		}
		if !strings.HasPrefix(s, "{") || !json.Valid([]byte(s)) {
			return nil, errors.New(`is not a JSON object, such as {"name": "value"}`)
		}
	case list:
		if !strings.HasPrefix(s, "[") || !json.Valid([]byte(s)) {
			return nil, errors.New(`is not a JSON list, such as ["a", "b"]`)
		}
	}
	return []byte(s), nil
}

func retryOf(attempts []byte) json.RawMessage {
	return fmt.Appendf(nil, `{%q:%s}`, maxAttempts, attempts)
}
