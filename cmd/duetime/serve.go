package main

import (
	"context"

	"github.com/duetime/duetime/app"
)

type serveCommand struct {
	app.Config `embed:""`
}

func (c serveCommand) Run(ctx context.Context) error { return app.Run(ctx, c.Config) }

type migrateCommand struct {
	app.Database `embed:""`
}

func (c migrateCommand) Run(ctx context.Context) error { return app.Migrate(ctx, c.Database) }
