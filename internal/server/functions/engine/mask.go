package engine

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/duetime/duetime/internal/server/strictjson"
)

const (
	hidden = "REDACTED"
	// minInResult is the length of the shortest text that is hidden in a result, where a shorter one would be met by chance.
	minInResult = 6
)

// A mask is the forms in which secrets may show, the longest first.
type mask []string

func newMask(secrets map[string]string) (m mask) {
	for _, value := range secrets {
		trimmed := strings.TrimSpace(value)
		quoted := strictjson.Encode(trimmed)
		m = append(m, trimmed, string(quoted[1:len(quoted)-1]), url.QueryEscape(trimmed), strings.ReplaceAll(url.QueryEscape(trimmed), "+", "%20"))
		// Its base64, and the key in "Bearer key" or in each line of a file.
		parts := append(strings.Fields(value), base64.RawStdEncoding.EncodeToString([]byte(value)))
		m = append(m, slices.DeleteFunc(parts, func(part string) bool { return len(part) < 2*minInResult })...)
	}
	slices.Sort(m)
	slices.SortStableFunc(m, func(a, b string) int { return len(b) - len(a) })
	return slices.Compact(m)
}

func (m mask) text(text string) string {
	var pairs []string
	for _, form := range m {
		if strings.Contains(text, form) {
			pairs = append(pairs, form, hidden)
		}
	}
	if pairs == nil {
		return text
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// result hides the secrets within the strings of some JSON.
func (m mask) result(text json.RawMessage) json.RawMessage {
	long := slices.DeleteFunc(slices.Clone(m), func(form string) bool { return len(form) < minInResult })
	if len(long) == 0 {
		return text
	}
	return jsonString.ReplaceAllFunc(text, func(quoted []byte) []byte {
		var plain string
		if json.Unmarshal(quoted, &plain) != nil || long.text(plain) == plain {
			return quoted
		}
		return strictjson.Encode(long.text(plain))
	})
}
