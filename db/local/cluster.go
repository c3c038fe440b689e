package local

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// Our own files live in the data directory, so that they move with the data.
const (
	passwordFile = "duetime.password"
	portFile     = "duetime.port"
)

// A cluster is a database folder, with the programs and the user that run it.
type cluster struct {
	dir     string
	binDir  string
	account account
	janitor *janitor // nil unless dir is temporary
	logger  *slog.Logger
}

func (c *cluster) dataDir() string { return filepath.Join(c.dir, "postgres") }
func (c *cluster) logPath() string { return filepath.Join(c.dir, "postgres.log") }

// inspect works out how to run cfg.Dir, and writes nothing there.
func inspect(ctx context.Context, cfg Config, from sources) (*cluster, error) {
	dir, err := filepath.Abs(cfg.Dir)
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir, logger: cfg.Logger}
	major, err := c.major()
	if err != nil {
		return nil, err
	}
	if c.account, err = accountFor(c.dataDir()); err != nil {
		return nil, err
	}
	if c.binDir, err = from.find(ctx, c.account, major, c.logger); err != nil {
		return nil, err
	}
	return c, nil
}

// major returns the version of the data, or anyMajor if there is no data.
func (c *cluster) major() (int, error) {
	entries, err := os.ReadDir(c.dataDir())
	if errors.Is(err, os.ErrNotExist) || (err == nil && len(entries) == 0) {
		return anyMajor, nil
	}
	if err != nil {
		return 0, fmt.Errorf("%w; run duetime as the folder's owner, or set DUETIME_DATA_DIR to another folder", err)
	}
	path := filepath.Join(c.dataDir(), "PG_VERSION")
	text, err := os.ReadFile(path)
	if err == nil {
		first, _, _ := strings.Cut(strings.TrimSpace(string(text)), ".") // as in 9.6
		if major, _ := strconv.Atoi(first); major > 0 {
			return major, nil
		}
		err = fmt.Errorf("%s holds %.20q", path, text)
	}
	return 0, fmt.Errorf("cannot tell the version of its data (%w); nothing was changed: restore that file, or set DUETIME_DATA_DIR to another folder", err)
}

// createIfMissing builds a database beside the data directory and renames it
// into place, so an interrupted attempt can never be mistaken for data.
func (c *cluster) createIfMissing(ctx context.Context) error {
	if major, err := c.major(); err != nil || major != anyMajor {
		return err
	}
	c.logger.InfoContext(ctx, "creating the private database", "dir", c.dataDir())

	path := filepath.Join(c.dir, "postgres.init")
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	staging, err := c.claim(ctx, path)
	if err != nil {
		return err
	}
	defer staging.Close()
	defer os.RemoveAll(path)

	data := filepath.Join(path, "data")
	if err := os.RemoveAll(data); err != nil {
		return err
	}
	if err := c.initdb(ctx, staging); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(path, passwordFile), filepath.Join(data, passwordFile)); err != nil {
		return err
	}
	if err := syncDir(data); err != nil {
		return err
	}
	// Remove takes only an empty directory.
	if err := os.Remove(c.dataDir()); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.Rename(data, c.dataDir()); err != nil {
		return err
	}
	return syncDir(c.dir)
}

func (c *cluster) initdb(ctx context.Context, staging *os.File) error {
	if err := c.writeFile(staging.Name(), passwordFile, rand.Text()); err != nil {
		return err
	}
	if err := c.account.give(staging); err != nil {
		return err
	}
	path, err := c.account.pathTo(ctx, staging)
	if err != nil {
		return err
	}
	args := []string{
		"--pgdata", filepath.Join(path, "data"),
		"--username", superuser,
		"--pwfile", filepath.Join(path, passwordFile),
		"--auth=scram-sha-256",
		"--encoding=UTF8",
		"--locale=C", // exists everywhere, and no system upgrade reorders its indexes
	}
	if c.janitor != nil {
		args = append(args, "--no-sync")
	}
	if out, err := c.command(ctx, staging, filepath.Join(c.binDir, "initdb"), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", errors.Join(ctx.Err(), err), bytes.TrimSpace(out))
	}
	return nil
}

// command prepares a program that works in a claimed directory. It and all its
// descendants hold the claim, and keep the janitor waiting, until they exit.
func (c *cluster) command(ctx context.Context, claimed *os.File, name string, args ...string) *exec.Cmd {
	cmd := c.account.command(ctx, name, args...)
	cmd.ExtraFiles = []*os.File{claimed}
	if c.janitor != nil {
		cmd.ExtraFiles = append(cmd.ExtraFiles, c.janitor.hold)
	}
	return cmd
}

// writeFile replaces a file, atomically, by one that is private to the account.
func (c *cluster) writeFile(dir, name, content string) error {
	f, err := os.CreateTemp(dir, name+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(content)
	if err := errors.Join(err, c.account.give(f), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), filepath.Join(dir, name))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
