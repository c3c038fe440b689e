// Package bundle makes one source of a function's file and all that it imports.
package bundle

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/evanw/esbuild/pkg/api"
)

// Read returns a file as it is if it imports nothing. Otherwise it returns a
// bundle, whose source map lets an error name the file and the line.
func Read(file string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	} else if !utf8.Valid(text) {
		return "", fmt.Errorf("%s is not UTF-8: save it as that", file)
	}
	path, err := filepath.Abs(file)
	if err != nil {
		return "", err
	}
	var loaded atomic.Int32
	counter := api.Plugin{Name: "count", Setup: func(build api.PluginBuild) {
		build.OnLoad(api.OnLoadOptions{Filter: ".*"}, func(api.OnLoadArgs) (api.OnLoadResult, error) {
			loaded.Add(1)
			return api.OnLoadResult{}, nil
		})
	}}
	built := api.Build(api.BuildOptions{
		EntryPoints: []string{path}, AbsWorkingDir: filepath.Dir(path), Outfile: "bundle.out.js", Plugins: []api.Plugin{counter},
		// A package's build for browsers needs the least that the sandbox lacks.
		Bundle: true, Format: api.FormatESModule, Platform: api.PlatformBrowser, Conditions: []string{"worker", "module"}, Target: api.ES2023,
		Define:    map[string]string{"process.env.NODE_ENV": `"production"`},
		Sourcemap: api.SourceMapInline, SourcesContent: api.SourcesContentExclude, Charset: api.CharsetUTF8, LogLevel: api.LogLevelSilent,
	})
	var mistakes []error
	for _, message := range built.Errors {
		mistakes = append(mistakes, mistakeOf(message))
	}
	if mistakes != nil || loaded.Load() == 1 {
		return string(text), errors.Join(mistakes...)
	}
	return string(built.OutputFiles[0].Contents), nil
}

func mistakeOf(message api.Message) error {
	text := message.Text
	if len(message.Notes) > 0 && strings.Contains(message.Notes[0].Text, "built into node") {
		text += ": a function has none of Node.js's own modules"
	}
	if at := message.Location; at != nil {
		return fmt.Errorf("%s line %d: %s", at.File, at.Line, text)
	}
	return errors.New(text)
}

// StandsAlone reports whether [Read] would return a source as it is, from a file in TypeScript.
func StandsAlone(source string) bool {
	// With no folder to resolve them in, any import is an error.
	return len(api.Build(api.BuildOptions{
		Stdin: &api.StdinOptions{Contents: source, Loader: api.LoaderTS}, Bundle: true, Format: api.FormatESModule, Target: api.ES2023, LogLevel: api.LogLevelSilent,
	}).Errors) == 0
}
