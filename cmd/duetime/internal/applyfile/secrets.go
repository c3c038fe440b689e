package applyfile

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// hidden is what the API shows for a secret, and takes to mean the stored one.
const hidden = "REDACTED"

// secrecy is how much of a field the API hides. Variables are read only there, so that a
// secret cannot be put where it would be shown, and a $ anywhere else is plain text.
type secrecy int

const (
	notSecret secrecy = iota
	wholeValue
	urlPassword
)

func secretAt(at path) secrecy {
	var field path
	switch {
	case len(at) > 2 && at[0] == "endpoints":
		field = at[2:]
	case len(at) > 3 && at[0] == "schedules":
		field = at[3:] // within task or then
	}
	switch name := field.String(); {
	case len(field) == 2 && field[0] == "headers", name == "oauth2.client_secret":
		return wholeValue
	case name == "url", name == "oauth2.token_url":
		return urlPassword
	}
	return notSecret
}

// A variable is one that is not set, with the field that names it.
type variable struct {
	name string
	at   path
}

var (
	// reference matches ${NAME}, $${ for the two characters themselves, and any other ${.
	reference      = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)\}|\$\{`)
	bareReference  = regexp.MustCompile(`(^| )\$[A-Z_][A-Z\d_]*$`)
	aroundPassword = regexp.MustCompile(`(?s)^([^/]*//[^:/?#]*:)([^/?#]*)(@.*)$`)
)

// expand puts in the variables of a field that may have some. Its errors never quote a value.
func (r *reader) expand(text string, at path) (string, error) {
	switch secretAt(at) {
	case notSecret:
		return text, nil
	case wholeValue:
		if bareReference.MatchString(text) {
			return "", errors.New("a variable needs braces, as in ${NAME}")
		}
		return r.substitute(text, at, func(value string) string { return value })
	}
	before, password, after := splitURL(text)
	if strings.Contains(strings.ReplaceAll(before+after, "$${", ""), "${") {
		return "", errors.New("only a URL's password can be a variable, since the rest is shown to every reader; write $${ for the text ${")
	}
	password, err := r.substitute(password, at, func(value string) string { return url.UserPassword("", value).String()[1:] })
	return strings.ReplaceAll(before, "$${", "${") + password + strings.ReplaceAll(after, "$${", "${"), err
}

func splitURL(text string) (before, password, after string) {
	if parts := aroundPassword.FindStringSubmatch(text); parts != nil {
		return parts[1], parts[2], parts[3]
	}
	return text, "", ""
}

// substitute returns hidden for the whole of a secret if any of its variables is not set.
func (r *reader) substitute(secret string, at path, escape func(string) string) (_ string, err error) {
	unset := len(r.unset)
	secret = reference.ReplaceAllStringFunc(secret, func(found string) string {
		name := strings.Trim(found, "${}")
		switch value, set := os.LookupEnv(name); {
		case found == "$${":
			return "${"
		case name == "":
			err = errors.New("write a variable as ${NAME}, with letters, digits and _, or $${ for the text ${")
		case !set:
			r.unset = append(r.unset, variable{name, at})
		case value == "":
			err = fmt.Errorf("the variable %s is empty: give it a value, or unset it to keep the stored one", name)
		case !utf8.ValidString(value):
			err = fmt.Errorf("the variable %s is not UTF-8", name)
		default:
			return escape(value)
		}
		return ""
	})
	if len(r.unset) > unset {
		return hidden, err
	}
	return secret, err
}

// unsetFor finds the variable behind the server's refusal of a hidden value. For a header, the detail starts with its name.
func (f *File) unsetFor(at path, detail string) (variable, bool) {
	header, _, _ := strings.Cut(detail, " ")
	for _, v := range f.unset {
		if strings.Contains(detail, hidden) && (slices.Equal(v.at, at) || slices.Equal(v.at, at.to(header))) {
			return v, true
		}
	}
	return variable{}, false
}
