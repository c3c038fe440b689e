package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"

	"github.com/duetime/duetime/cmd/duetime/internal/client"
	"github.com/duetime/duetime/cmd/duetime/internal/taskfile"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/when"
)

// maxBatchBytes, with one more row of any size, is within the server's 16 MiB.
const maxBatchBytes = 2 << 20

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

// An importer sends a file's rows in batches, in their order.
type importer struct {
	tally
	server   *client.Client
	timezone string
	progress *progress
}

// An entry is a row that is ready to send.
type entry struct {
	line int
	body []byte
}

func (in *importer) read(ctx context.Context, file io.Reader) error {
	var batch []entry
	var size int
	for row, err := range taskfile.Read(file) {
		if bad, ok := errors.AsType[*taskfile.LineError](err); ok {
			in.refuse(bad.Line, bad.Err.Error())
			continue
		} else if err != nil {
			return errors.Join(in.send(ctx, batch), err)
		}
		if row.Finished {
			in.Finished++
			continue
		}
		body := row.Request(in.timezone)
		batch, size = append(batch, entry{row.Line, body}), size+len(body)
		if len(batch) == jobs.MaxBatch || size >= maxBatchBytes {
			if err := in.send(ctx, batch); err != nil {
				return err
			}
			batch, size = batch[:0], 0
		}
	}
	return in.send(ctx, batch)
}

var placeInBatch = regexp.MustCompile(`^tasks\[\d+\](\.|:? )?`)

// send halves a batch that is refused, since it is all or none, until each bad row stands alone.
func (in *importer) send(ctx context.Context, rows []entry) error {
	if len(rows) == 0 {
		return nil
	}
	bodies := make([][]byte, len(rows))
	for i, row := range rows {
		bodies[i] = row.body
	}
	body := fmt.Appendf(nil, `{"dry_run":%t,"tasks":[%s]}`, in.DryRun, bytes.Join(bodies, []byte(",")))
	reply, err := in.server.Call(ctx, http.MethodPost, "/v1/batch", body)
	switch {
	case err == nil:
		return in.count(reply)
	case !blamesRow(err):
		return fmt.Errorf("stopped at line %d, and it is safe to import again: %w", rows[0].line, err)
	case len(rows) == 1:
		in.refuse(rows[0].line, placeInBatch.ReplaceAllString(err.Error(), ""))
		return nil
	}
	if err := in.send(ctx, rows[:len(rows)/2]); err != nil {
		return err
	}
	return in.send(ctx, rows[len(rows)/2:])
}

func blamesRow(err error) bool {
	problem, ok := errors.AsType[*client.Problem](err)
	code := exitCode(err)
	return ok && (code == exitInvalid || code == exitNotFound || code == exitConflict || problem.Code == "outside_prefix")
}

func (in *importer) count(reply json.RawMessage) error {
	var batch struct{ Items []struct{ Created bool } }
	if err := json.Unmarshal(reply, &batch); err != nil {
		return err
	}
	for _, task := range batch.Items {
		if task.Created {
			in.Created++
		} else {
			in.Existing++
		}
	}
	in.progress.show(in.Created + in.Existing + in.Finished + in.Refused)
	return nil
}

func (in *importer) refuse(line int, cause string) {
	in.Refused++
	in.progress.clear()
	notef("line %d: %s", line, cause)
}
