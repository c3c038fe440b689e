package web

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/web/internal/phrase"
)

func TestEveryMessageExistsInBothLanguages(t *testing.T) {
	var s site
	check.OK(t, s.load())
	// These reach a page as values, through word.
	used := strings.Fields(`pending running succeeded failed cancelled finished expired postponed interrupted lost
		unpaid paid shipped delivered completed once skip all queue replace allow read write admin
		failing skipping stuck next skipped manual child unfinished created moved edited run resumed deleted revoked
		Task Mon Tue Wed Thu Fri Sat Sun`)
	used = append(used, "Changed by", "skipped: overlap", "skipped: misfire", "skipped: calendar", "skipped: paused", "skipped: parent")
	code, _ := filepath.Glob("*.go")
	templates, _ := filepath.Glob("templates/*")
	message := regexp.MustCompile(`(?:\bv\.t\(|[{(]t |template "badge" )"([^"]+)"`)
	for _, name := range slices.Concat(code, templates) {
		source, err := os.ReadFile(name)
		check.OK(t, err)
		for _, match := range message.FindAllStringSubmatch(string(source), -1) {
			used = append(used, match[1])
		}
	}
	verb := regexp.MustCompile(`%.`)
	for _, text := range used {
		if translation := s.chinese[text]; translation == "" || !slices.Equal(verb.FindAllString(text, -1), verb.FindAllString(translation, -1)) {
			t.Errorf("zh.json gives %q for %q", translation, text)
		}
	}
	for text := range maps.Keys(s.chinese) {
		if !slices.Contains(used, text) {
			t.Errorf("zh.json has %q, which no page uses", text)
		}
	}
}

// A refusal that is reworded would otherwise go back to English in silence.
func TestEveryTranslatedRefusalIsStillMade(t *testing.T) {
	var code strings.Builder
	for _, folder := range []string{".", "../app", "../jobs", "../internal/server/functions"} {
		err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				var source []byte
				source, err = os.ReadFile(path)
				code.WriteString(strings.ReplaceAll(string(source), `\"`, `"`))
			}
			return err
		})
		check.OK(t, err)
	}
	refusals, err := translations("zh-refusals.json")
	check.OK(t, err)
	for format, translation := range refusals {
		literals := phrase.Literals(format)
		if slices.ContainsFunc(literals, func(text string) bool { return !strings.Contains(code.String(), text) }) {
			t.Errorf("no code says %q", format)
		}
		if beyond := regexp.MustCompile(fmt.Sprintf(`\$[0%d-9]`, len(literals))).FindString(translation); beyond != "" {
			t.Errorf("%q has no argument %s", format, beyond)
		}
	}
}
