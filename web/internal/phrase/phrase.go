// Package phrase translates messages that have already been formatted, as the
// library's refusals are. It recognises each by the format that it was made from.
package phrase

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Book holds translations, the most particular first.
type Book []entry

type entry struct {
	pattern     *regexp.Regexp
	translation string
}

var (
	verb        = regexp.MustCompile(`%(?:\[\d\])?(?:\.\d+)?[a-z%]`)
	placeholder = regexp.MustCompile(`\$\d`)
)

// NewBook takes translations by their formats. In a translation, $1 stands for the first argument.
func NewBook(translations map[string]string) (book Book) {
	words := func(format string) int { return len(verb.ReplaceAllString(format, "")) }
	formats := slices.SortedFunc(maps.Keys(translations), func(a, b string) int { return cmp.Or(words(b)-words(a), cmp.Compare(a, b)) })
	for _, format := range formats {
		pattern, verbs := "(?s)^", append(verb.FindAllString(format, -1), "")
		for i, literal := range Literals(format) {
			pattern += regexp.QuoteMeta(literal) + patternOf(verbs[i])
		}
		book = append(book, entry{regexp.MustCompile(pattern + "$"), translations[format]})
	}
	return book
}

// Literals returns the text between a format's verbs.
func Literals(format string) []string { return verb.Split(format, -1) }

func patternOf(verb string) string {
	switch {
	case verb == "":
		return ""
	case verb == "%%":
		return "%"
	case strings.HasSuffix(verb, "q"):
		return `("(?:[^"\\]|\\.)*"|\[.*\])`
	case strings.HasSuffix(verb, "d"):
		return `(-?\d+)`
	}
	return "(.*?)"
}

// Translate returns a message as it is, if the book lacks it. An argument may be a message itself, or a word that word knows.
func (b Book) Translate(message string, word func(string) string) string {
	for _, e := range b {
		if arguments := e.pattern.FindStringSubmatch(message); arguments != nil {
			return placeholder.ReplaceAllStringFunc(e.translation, func(place string) string {
				n, _ := strconv.Atoi(place[1:]) // It is a digit.
				return b.Translate(arguments[n], word)
			})
		}
	}
	return word(message)
}
