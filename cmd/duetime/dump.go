package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"

	"github.com/duetime/duetime/cmd/duetime/internal/applyfile"
	"github.com/duetime/duetime/cmd/duetime/internal/bundle"
)

type dumpCommand struct {
	remoteFlags

	File  string `short:"f" placeholder:"FILE" help:"Write this file, and each function to functions/NAME.ts beside it. Default: print it all as one."`
	Force bool   `help:"Write over files that differ."`
}

func (dumpCommand) Help() string {
	return "Each secret is written as a variable.\n\n" + examples("duetime dump -f duetime.yaml")
}

func (c dumpCommand) Run(ctx context.Context, r *remote) error {
	document, err := r.Call(ctx, http.MethodGet, "/v1/dump", nil)
	if err != nil {
		return err
	} else if c.File == "" && r.json {
		return printJSON(document)
	}
	files := map[string][]byte{}
	text, err := applyfile.Write(document, func(function, source string) (string, error) {
		if c.File == "" || c.File == "-" {
			return "", nil
		}
		return c.addSource(files, function, source)
	})
	if err != nil {
		return err
	} else if c.File == "" || c.File == "-" {
		_, err := os.Stdout.Write(text)
		return err
	}
	files[c.File] = text
	return c.write(files)
}

// addSource adds a function's file to those that are to be written, and returns its name as the YAML has it.
func (c dumpCommand) addSource(files map[string][]byte, function, source string) (string, error) {
	name := path.Join("functions", function+".ts")
	if path.Dir(name) != "functions" {
		return "", fmt.Errorf("the server has a function named %q, which is no file's name", function)
	}
	file := filepath.Join(filepath.Dir(c.File), filepath.FromSlash(name))
	if bundled, err := bundle.Read(file); err == nil && bundled == source {
		return name, nil // The file is its original, perhaps with imports.
	} else if !bundle.StandsAlone(source) {
		notef("The source of %s stays in the YAML, since it has imports that apply would look for.", function)
		return "", nil
	}
	files[file] = []byte(source)
	return name, nil
}

// write writes nothing if it would write over someone's work.
func (c dumpCommand) write(files map[string][]byte) error {
	var conflicts []error
	for file, text := range files {
		if old, err := os.ReadFile(file); !errors.Is(err, fs.ErrNotExist) && string(old) != string(text) && !c.Force {
			conflicts = append(conflicts, fmt.Errorf("%s exists and differs: give --force to write over it", file))
		}
	}
	if conflicts != nil {
		return usageError{errors.Join(conflicts...)}
	}
	for file, text := range files {
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(file, text, 0o666); err != nil {
			return err
		}
	}
	return nil
}
