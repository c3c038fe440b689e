package auth

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// Functions are the stored functions as a token with a prefix or with queues finds them.
// For any other token it is the zero value, since functions are then executors like the rest.
type Functions struct {
	token  int64
	joined string
}

// FunctionsOf returns those with the given names, for the token of an id.
func FunctionsOf(token int64, names []string) Functions {
	if len(names) == 0 {
		return Functions{}
	}
	return Functions{token, strings.Join(names, separator)}
}

// Has reports whether an executor is one of them.
func (f Functions) Has(executor string) bool {
	return f.token != 0 && slices.Contains(strings.Split(f.joined, separator), executor)
}

// envelope is the stored format of the envelope of a function's task.
type envelope struct {
	Token int64 `json:"token"`
}

// Envelope returns what a task for an executor must carry, so that the tasks
// which a function schedules and cancels are held to the token's limits. It is nil if nothing.
func (f Functions) Envelope(executor string) json.RawMessage {
	if !f.Has(executor) {
		return nil
	}
	text, _ := json.Marshal(envelope{f.token}) // A number cannot fail.
	return text
}

// TokenOf returns the id of the token in an envelope, or 0 if that is empty.
func TokenOf(text json.RawMessage) (int64, error) {
	var e envelope
	if len(text) == 0 {
		return 0, nil
	}
	err := json.Unmarshal(text, &e)
	return e.Token, err
}

var notInNames = regexp.MustCompile(`[^a-z0-9_-]+`)

// NamePrefix returns how the names of the executors under a key prefix start.
// A name has fewer characters than a key, so "Shop:" stands for "shop-".
func NamePrefix(keyPrefix string) string {
	return notInNames.ReplaceAllString(strings.ToLower(keyPrefix), "-")
}

type functionsKey struct{}

// WithFunctions returns a context whose caller finds f.
func WithFunctions(ctx context.Context, f Functions) context.Context {
	return context.WithValue(ctx, functionsKey{}, f)
}

// FunctionsFrom returns what the context's caller finds.
func FunctionsFrom(ctx context.Context) Functions {
	f, _ := ctx.Value(functionsKey{}).(Functions)
	return f
}
