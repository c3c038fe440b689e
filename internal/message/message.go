// Package message makes errors that remember their format and arguments, so that the console can translate them.
package message

import "fmt"

// A Carrier is an error that was made from a format.
type Carrier interface {
	error
	Message() (format string, args []any)
}

// Errorf is [fmt.Errorf] for an error that people may read in the console. The result is a [Carrier].
func Errorf(format string, args ...any) error {
	return &formatted{fmt.Errorf(format, args...), format, args}
}

type formatted struct {
	error
	format string
	args   []any
}

func (f *formatted) Message() (string, []any) { return f.format, f.args }
func (f *formatted) Unwrap() error            { return f.error }
