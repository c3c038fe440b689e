package web

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryMessageExistsInBothLanguages(t *testing.T) {
	var s site
	if err := s.load(); err != nil {
		t.Fatal(err)
	}
	// These reach a page as values, through word.
	used := strings.Fields(`pending running succeeded failed cancelled finished expired postponed interrupted lost
		unpaid paid shipped delivered completed once skip all queue replace allow read write admin
		Mon Tue Wed Thu Fri Sat Sun`)
	code, _ := filepath.Glob("*.go")
	templates, _ := filepath.Glob("templates/*")
	message := regexp.MustCompile(`(?:\bv\.t\(|\{\{t |template "badge" )"([^"]+)"`)
	for _, name := range slices.Concat(code, templates) {
		source, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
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
