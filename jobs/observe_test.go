package jobs_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

func TestAStormIsSummarisedAndALoneFailureIsLoggedInFull(t *testing.T) {
	stops := map[string]func(w *world, r *jobs.Runner, failed <-chan struct{}){
		"after running what is due": func(w *world, r *jobs.Runner, _ <-chan struct{}) { check.OK(w, r.RunDue(w.ctx)) },
		"at a stop": func(w *world, r *jobs.Runner, failed <-chan struct{}) {
			stop := check.Must(r.Start(w.ctx))
			defer stop()
			for range cap(failed) {
				<-failed
			}
		},
	}
	for name, run := range stops {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			const storm = 200
			specs := make([]jobs.Spec, storm+1)
			for i := range specs {
				specs[i] = jobs.Spec{Executor: remind.Name(), Key: fmt.Sprint("k", i), Retry: oneTry, Unregistered: true}
				specs[i].Lane = "stormy"
			}
			specs[storm].Key, specs[storm].Lane, specs[storm].Priority = "lone", "quiet", 4
			w.addSpecs(specs...)

			var log bytes.Buffer
			runner := jobs.NewRunner(w.pool, jobs.Config{Lease: time.Minute, Logger: slog.New(slog.NewJSONHandler(&log, nil))})
			remind.Handle(runner, func(context.Context, noteTask) error { return errBroken })
			failed := make(chan struct{}, len(specs))
			runner.Observe(func(jobs.Info, jobs.Attempt) { failed <- struct{}{} })
			run(w, runner, failed)

			var lone, inFull, counted int
			for lines := json.NewDecoder(&log); lines.More(); {
				var line struct {
					Msg, Key, Lane, Error string
					Count                 int
				}
				check.OK(w, lines.Decode(&line))
				switch {
				case line.Error != errBroken.Error():
				case line.Msg == "attempt ended" && line.Key == "lone":
					lone++
				case line.Msg == "attempt ended":
					inFull++
				case line.Lane == "stormy" && line.Key != "":
					counted += line.Count
				}
			}
			if lone != 1 || inFull == 0 || inFull > storm/4 || inFull+counted != storm {
				t.Errorf("the lone failure has %d lines; of the storm's %d, %d are in full and %d counted", lone, storm, inFull, counted)
			}
		})
	}
}
