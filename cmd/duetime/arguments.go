package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs/when"
)

// asWritten has the parser pass a request's values on for the server to read. It would take them for JSON otherwise.
func asWritten() []kong.Option {
	mapper := kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
		word := ctx.Scan.Pop() // even one that looks like a flag, as in --shift -1h
		if word.IsEOL() {
			return errors.New("needs a value")
		}
		target.SetString(fmt.Sprint(word.Value))
		return nil
	})
	asJSON := kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
		var text string
		if err := ctx.Scan.PopValueInto("JSON", &text); err != nil || !json.Valid([]byte(text)) {
			return errors.New(`is not JSON: quote it, as in '{"code": 200}'`)
		}
		target.SetBytes([]byte(text))
		return nil
	})
	return []kong.Option{
		kong.TypeMapper(reflect.TypeFor[request.Duration](), mapper),
		kong.TypeMapper(reflect.TypeFor[request.Durations](), mapper),
		kong.TypeMapper(reflect.TypeFor[json.RawMessage](), asJSON),
		kong.TypeMapper(reflect.TypeFor[request.Instant](), mapper),
		kong.TypeMapper(reflect.TypeFor[request.Shards](), mapper),
	}
}

// refuseInvalidText keeps the parser from replacing the bytes that it cannot read, which would change a key.
func refuseInvalidText(args []string) error {
	for i, arg := range args {
		if !utf8.ValidString(arg) {
			return usagef("argument %d is not valid UTF-8: set the terminal, or save the script, as UTF-8", i+1)
		}
	}
	return nil
}

// refuseEmptyValues catches a script's unset variable. Taken as absent, it
// would run a task at once, or free a token from its prefix or its queues.
func refuseEmptyValues(command *kong.Context) error {
	for _, step := range command.Path {
		value := step.Positional
		if step.Flag != nil {
			value = step.Flag.Value
		}
		if value != nil && isEmpty(value.Target) {
			return usagef("%s is empty", value.ShortSummary())
		}
	}
	return nil
}

func isEmpty(value reflect.Value) bool {
	return (value.Kind() == reflect.String || value.Kind() == reflect.Slice) && value.Len() == 0
}

// openInput opens a file, or for - standard input.
func openInput(name string) (*os.File, error) {
	if name == "-" {
		return os.Stdin, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, usageError{err}
	}
	return file, nil
}

// zoneFlag reads --timezone, which is UTC by default.
func zoneFlag(name string) (*time.Location, error) {
	zone, err := when.Zone(cmp.Or(name, "UTC"))
	if err != nil {
		return nil, usagef("--timezone: %w", err)
	}
	return zone, nil
}
