package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
)

// A janitor is a process that removes a temporary folder once every holder of a
// pipe has gone: this process, and each that works in the folder.
type janitor struct {
	dir  string
	hold *os.File

	// remove closes our end of the pipe, and waits until the folder is removed.
	remove func() error
}

func newJanitor() (*janitor, error) {
	wait, hold, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer wait.Close()
	dir, err := os.MkdirTemp("", "duetime-postgres-")
	if err != nil {
		return nil, errors.Join(err, hold.Close())
	}

	cmd := account{}.command(context.Background(), "/bin/sh", "-c", `trap '' TERM; read -r _; exec rm -rf -- "$1"`, "duetime-janitor", dir)
	cmd.Dir = "" // TMPDIR may be relative
	cmd.Stdin = wait
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, hold.Close(), os.Remove(dir))
	}
	remove := sync.OnceValue(func() error {
		if err := errors.Join(hold.Close(), cmd.Wait()); err != nil {
			return fmt.Errorf("remove %s: %w", dir, err)
		}
		return nil
	})
	return &janitor{dir: dir, hold: hold, remove: remove}, nil
}
