package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/tasklog"
)

// Run is `duetime serve`: it serves until ctx ends, and shows a newly generated
// admin token on standard error. With [Config.Once], it runs what is due and returns.
// Unless [Config.Logger] is set, it replaces slog's default logger.
func Run(ctx context.Context, config Config) error {
	// So that an executor's slog.InfoContext(ctx, …) reaches its task's log. Start reports a bad setting.
	if s := (settings{Config: config}); config.Logger == nil && s.readLogger() == nil {
		slog.SetDefault(slog.New(tasklog.Handler(s.Logger.Handler())))
	}
	if config.Once {
		return unlessInterrupted(ctx, runOnce(ctx, config))
	}
	s, err := Start(ctx, config)
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	if s.generated != "" {
		// Not through the logger: logs are shipped and kept.
		fmt.Fprintf(os.Stderr, "\nThe admin token, shown only this once:\n\n    %s\n\n", s.generated)
	}
	return s.Wait()
}

func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func runOnce(ctx context.Context, config Config) (err error) {
	s := &Server{}
	if s.config, err = config.read(); err != nil {
		return err
	}
	if s.db, err = s.config.open(ctx, s.config.Logger); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.release()) }()
	if err := s.prepare(ctx); err != nil {
		return err
	}
	runner, err := s.newRunner(ctx)
	if err != nil {
		return err
	}
	return runner.RunDue(jobs.WithKeyring(ctx, s.config.keyring))
}
