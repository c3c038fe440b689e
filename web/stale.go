package web

// A form is refused if its subject has changed since the page was drawn.
//
// A page has facts: those things about its subject that an action depends on, by
// the name of a field or an English label. Its forms send back a fingerprint of
// each, and the handler compares those with the facts as they are now.

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/duetime/duetime/jobs"
)

const digestLength = 8

// fingerprint is a digest of a value, followed by its start, which is enough to say what it was.
func fingerprint(value string) string {
	value = normalised(value)
	digest := sha256.Sum256([]byte(value))
	return fmt.Sprintf("%x%s", digest[:digestLength/2], shortened(value))
}

func shortened(value string) string {
	if start := fmt.Sprintf("%.60s", value); start != value {
		return start + "…"
	}
	return value
}

func fingerprints(facts url.Values) url.Values {
	prints := url.Values{}
	for name := range facts {
		prints.Set(name, fingerprint(facts.Get(name)))
	}
	return prints
}

// sentFingerprints returns the fingerprints that a form has sent back. A script sends none.
func (v *visit) sentFingerprints() url.Values {
	prints, _ := url.ParseQuery(v.PostFormValue(seenField)) // What cannot be read is left out.
	return prints
}

// shownFact returns a short fact as the form's page had it, or "".
func (v *visit) shownFact(name string) string {
	seen := v.sentFingerprints().Get(name)
	return seen[min(len(seen), digestLength):]
}

// A change is a fact that differs from what the page showed.
type change struct{ name, from, to string }

// staleError is the refusal of a form whose subject has changed.
type staleError struct{ changes []change }

func (staleError) Error() string { return "its subject has changed since the page was drawn" }

func (e staleError) Unwrap() error { return &jobs.Error{Kind: jobs.ErrConflict, Detail: e.Error()} }

// unchanged refuses the form unless its page showed these facts.
func (v *visit) unchanged(facts url.Values) error {
	var changes []change
	seen := v.sentFingerprints()
	for _, name := range slices.Sorted(maps.Keys(seen)) {
		if now := facts.Get(name); !matchesFingerprint(seen.Get(name), now) {
			changes = append(changes, change{name, v.shownFact(name), shortened(normalised(now))})
		}
	}
	if changes != nil {
		return staleError{changes}
	}
	return nil
}

func matchesFingerprint(seen, value string) bool {
	return strings.HasPrefix(seen, fingerprint(value)[:digestLength])
}

// edited returns the fields that differ from what the page showed. Only those are kept
// after a refusal, so that sending the form again does not undo another's change to the rest.
func (v *visit) edited() url.Values {
	fields, seen := v.sent(), v.sentFingerprints()
	maps.DeleteFunc(fields, func(name string, values []string) bool {
		return seen.Has(name) && matchesFingerprint(seen.Get(name), values[0])
	})
	return fields
}
