// Package app is the duetime server: its configuration, wiring, start and stop.
//
// A main of your own is the stock server with more executors:
//
//	config, err := app.ParseConfig(os.Args[1:])
//	…
//	config.Setup = func(runner *jobs.Runner) { Expire.HandleTx(runner, expire) }
//	err = app.Run(ctx, config)
//
// A test starts one on a free port, with [Start] and Listen "127.0.0.1:0".
package app

import _ "time/tzdata" // zones must work in an image that has no zone files
