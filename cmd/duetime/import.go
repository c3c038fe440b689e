package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/duetime/duetime/jobs/when"
)

type taskImport struct {
	File     string `arg:"" help:"The file, or - for standard input."`
	DryRun   bool   `help:"Have the server check every row, and store nothing."`
	Timezone string `env:"DUETIME_TIMEZONE" placeholder:"ZONE" help:"IANA zone of times that name none."`
}

func (taskImport) Help() string {
	return "Every row needs a key. A key that a stored task has, in any state, is left alone, so it is safe to import again. " +
		"Bad rows are reported by line, and the others are imported.\n\n" +
		examples("duetime task import tasks.csv --timezone Asia/Shanghai --dry-run", "zcat tasks.jsonl.gz | duetime task import -")
}

func (c taskImport) Run(ctx context.Context, r *remote) (err error) {
	if c.Timezone != "" {
		if _, err := when.Zone(c.Timezone); err != nil {
			return usagef("--timezone: %w", err)
		}
	}
	file := os.Stdin
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return usageError{err}
		}
		defer file.Close()
	}
	in := importer{server: r.Client, timezone: c.Timezone, progress: newProgress(file), tally: tally{DryRun: c.DryRun}}
	err = in.read(ctx, in.progress)
	in.progress.clear()
	if printErr := in.print(r.json); err != nil || printErr != nil {
		return errors.Join(err, printErr)
	}
	if in.Refused > 0 {
		return errors.New("some rows were refused: correct them, and import the whole file again")
	}
	return nil
}

// A tally is what became of a file's rows.
type tally struct {
	Created  int  `json:"created"`
	Existing int  `json:"existing"`
	Finished int  `json:"finished"`
	Refused  int  `json:"refused"`
	DryRun   bool `json:"dry_run"`
}

func (t tally) print(asJSON bool) error {
	if asJSON {
		return printJSON(encode(t))
	}
	verb := "created"
	if t.DryRun {
		verb = "would be created"
	}
	_, err := fmt.Printf("%d %s, %d there already, %d finished and passed over, %d refused\n", t.Created, verb, t.Existing, t.Finished, t.Refused)
	return err
}
