// Command duetime runs work that must happen later, with PostgreSQL as its only queue.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/gin-gonic/gin"

	"github.com/duetime/duetime/app"
)

type commands struct {
	Demo    demoCommand    `cmd:"" help:"Watch orders and a callback run, on a throwaway database."`
	Serve   serveCommand   `cmd:"" help:"Migrate, then run the API, the console and the workers."`
	Migrate migrateCommand `cmd:"" help:"Apply migrations and exit."`
	Ready   readyCommand   `cmd:"" help:"Exit 0 if the server on this machine is ready."`
}

func main() {
	gin.SetMode(gin.ReleaseMode)

	// The first signal drains; a second one kills.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	command := kong.Parse(new(commands), append(app.FlagOptions(),
		kong.Name("duetime"),
		kong.Description("Runs work that must happen later, with PostgreSQL as its only queue."),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)...)
	command.FatalIfErrorf(command.Run())
}
