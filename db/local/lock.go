package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// Two locks guard a folder, and the kernel frees both however their holders end.
// The folder lock is held by the process that called Start. The claim on a
// directory is held by every PostgreSQL process that works in it.
const (
	lockTimeout  = 3 * time.Second // for a holder that has just been killed
	claimTimeout = 2 * time.Minute // for an orphaned server's last checkpoint
	pollInterval = 10 * time.Millisecond
)

var errLocked = errors.New("locked")

// lockFolder creates dir if need be, and makes it ours until the file is closed.
func lockFolder(ctx context.Context, dir string) (*os.File, error) {
	mode := os.FileMode(0o700)
	if os.Geteuid() == 0 {
		mode = 0o711 // PostgreSQL's account passes through
	}
	if err := os.MkdirAll(dir, mode); err != nil {
		return nil, fmt.Errorf("%w; set DUETIME_DATA_DIR to a folder that you can write to", err)
	}
	f, err := os.OpenFile(filepath.Join(dir, "postgres.lock"), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w; set DUETIME_DATA_DIR to a folder that you can write to", err)
	}
	switch err = flock(ctx, f, lockTimeout); {
	case errors.Is(err, errLocked):
		holder, _ := os.ReadFile(f.Name()) // the advice stands without it
		err = fmt.Errorf("the folder is in use by another duetime, process %s: stop that one, set DUETIME_DATA_DIR to another folder, or give both a DATABASE_URL", bytes.TrimSpace(holder))
	case err == nil:
		if err = f.Truncate(0); err == nil {
			_, err = fmt.Fprintln(f, os.Getpid())
		}
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// claim opens a directory once no process of an earlier start is left in it. The
// caller holds the folder lock, so any such process is an orphan.
func (c *cluster) claim(ctx context.Context, path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err = flock(ctx, dir, 0); errors.Is(err, errLocked) {
		c.logger.InfoContext(ctx, "waiting for an earlier PostgreSQL to stop", "dir", path)
		if orphan := readPIDFile(path); orphan.pid > 0 {
			// It is stopping already, unless its supervisor was killed too. The
			// account wrote this pid, so the account sends the signal.
			_ = c.account.command(ctx, "/bin/sh", "-c", `kill -INT "$1"`, "sh", strconv.Itoa(orphan.pid)).Run()
		}
		err = flock(ctx, dir, claimTimeout)
	}
	if errors.Is(err, errLocked) {
		err = fmt.Errorf("processes of an earlier PostgreSQL still use %s: end them, and start again", path)
	}
	if err != nil {
		_ = dir.Close()
		return nil, err
	}
	return dir, nil
}

// flock takes f's exclusive lock, or returns errLocked after timeout.
func flock(ctx context.Context, f *os.File, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		if !time.Now().Before(deadline) {
			return errLocked
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}
