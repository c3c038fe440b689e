package app

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/alecthomas/kong"

	"github.com/duetime/duetime/jobs/when"
)

// ParseConfig reads the flags of `duetime serve`, and their variables. For --help it prints them and exits.
func ParseConfig(args []string) (Config, error) {
	var config Config
	parser, err := kong.New(&config, FlagOptions()...)
	if err == nil {
		_, err = parser.Parse(args)
	}
	return config, err
}

// FlagOptions are what a kong command line needs in order to embed a [Config]:
// durations such as 7d, and an empty variable taken as unset.
func FlagOptions() []kong.Option {
	return []kong.Option{
		kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(decodeDuration)),
		kong.PostBuild(ignoreEmptyVariables),
	}
}

func decodeDuration(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	d, err := when.ParseDuration(text)
	if err == nil && d == 0 {
		return fmt.Errorf("%q would stand for the default: give at least 1ms", text)
	}
	target.SetInt(int64(d))
	return err
}

func ignoreEmptyVariables(k *kong.Kong) error {
	return kong.Visit(k.Model, func(node kong.Visitable, next kong.Next) error {
		if value, ok := node.(*kong.Value); ok {
			value.Tag.Envs = slices.DeleteFunc(slices.Clone(value.Tag.Envs), func(name string) bool {
				text, set := os.LookupEnv(name)
				return set && text == ""
			})
		}
		return next(nil)
	})
}
