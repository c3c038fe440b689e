package request

import (
	"cmp"

	"github.com/duetime/duetime/internal/server/functions"
)

// Function is a function to be saved.
type Function struct {
	Source      string   `json:"source" doc:"A module in JavaScript or TypeScript, whose default export is the function."`
	Note        string   `json:"note,omitempty" doc:"What this version changes."`
	Timeout     Duration `json:"timeout,omitempty" doc:"For tasks that have none of their own; 30s by default."`
	Concurrency *int     `json:"concurrency,omitempty" minimum:"1" maximum:"1000" doc:"Tasks at once on each node; 250 by default."`
	Secrets     []string `json:"secrets,omitempty" doc:"The names of those that its code is given."`
}

// Parse returns the function as it is saved or tested.
func (f Function) Parse() (functions.Draft, error) {
	timeout, timeoutErr := f.Timeout.Positive("timeout")
	concurrency, err := count("concurrency", f.Concurrency)
	return functions.Draft{Source: f.Source, Note: f.Note, Timeout: timeout, Concurrency: concurrency, Secrets: f.Secrets}, cmp.Or(timeoutErr, err)
}

// FunctionOf is the inverse of [Function.Parse].
func FunctionOf(v functions.Version) Function {
	return Function{Source: v.Source, Note: v.Note, Timeout: DurationOf(v.Timeout), Concurrency: &v.Concurrency, Secrets: v.Secrets}
}
