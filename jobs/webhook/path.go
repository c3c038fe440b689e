package webhook

import (
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/duetime/duetime/jobs"
)

const maxPath = 4096

var (
	// dotSegment matches . and .. in every form that some server or proxy decodes. duetime.check_path has the same.
	dotSegment = regexp.MustCompile(`(?i)(^|[/\\]|%(25)*(2f|5c))(\.|%(25)*2e){1,2}($|[/\\;]|%(25)*(2f|5c|3b))`)
	namesHost  = regexp.MustCompile(`(?i)^([a-z][a-z0-9+.-]*:)?[/\\]{2}`)
)

// checkPath never quotes the path in a refusal, since its query may hold a secret.
func checkPath(path string) error {
	segments, _, _ := strings.Cut(path, "?")
	_, malformed := url.PathUnescape(segments)
	forbidden := func(r rune) bool { return r < ' ' || r == 0x7f || r == '#' }
	switch {
	case len(path) > maxPath || malformed != nil || !utf8.ValidString(path) || strings.ContainsFunc(path, forbidden):
		return jobs.Invalid("path", "must be at most %d bytes, with any %%, # or control character percent-encoded", maxPath)
	case namesHost.MatchString(path):
		return jobs.Invalid("path", "cannot name a host: it only follows the endpoint's URL")
	case dotSegment.MatchString(segments):
		return jobs.Invalid("path", "has a . or .. segment, which could leave the endpoint's URL")
	}
	return nil
}

// joinPath puts a path after a URL's own, with one slash between them, and its query after the URL's.
func joinPath(base, path string) string {
	base, _, _ = strings.Cut(base, "#")
	joined, baseQuery, _ := strings.Cut(base, "?")
	segments, query, _ := strings.Cut(path, "?")
	if segments != "" {
		joined = strings.TrimSuffix(joined, "/") + "/" + strings.TrimPrefix(segments, "/")
	}
	if baseQuery != "" && query != "" {
		baseQuery += "&"
	}
	if query = baseQuery + query; query != "" {
		joined += "?" + query
	}
	return joined
}
