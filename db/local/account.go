package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// An account is the user that PostgreSQL runs as.
type account struct {
	other *syscall.Credential // nil for the current user
}

// accountFor picks the account for a data directory, which may not exist yet.
// PostgreSQL refuses to run as root, or as anyone but the directory's owner.
func accountFor(dataDir string) (account, error) {
	if os.Geteuid() != 0 {
		return account{}, nil
	}
	if info, err := os.Stat(dataDir); err == nil {
		if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid != 0 {
			return account{&syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}, nil
		}
	}
	for _, name := range []string{"postgres", "nobody"} {
		u, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.Atoi(u.Uid)
		gid, gidErr := strconv.Atoi(u.Gid)
		if err := errors.Join(uidErr, gidErr); err != nil {
			return account{}, fmt.Errorf("look up the user %s: %w", name, err)
		}
		return account{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, nil
	}
	return account{}, errors.New("PostgreSQL does not run as root, and there is no user postgres or nobody: add one, or run duetime as a plain user")
}

// command prepares a program to run as the account. It gets a session of its
// own, out of reach of Ctrl-C, and none of our secrets or PG* variables.
func (a account) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH"), "LC_ALL=C", "TZ=UTC"}
	if libs := os.Getenv("LD_LIBRARY_PATH"); libs != "" {
		cmd.Env = append(cmd.Env, "LD_LIBRARY_PATH="+libs)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: a.other}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// give makes the account the owner of f.
func (a account) give(f *os.File) error {
	if a.other == nil {
		return nil
	}
	return f.Chown(int(a.other.Uid), int(a.other.Gid))
}

// pathTo returns a name by which the account reaches dir, in a process that
// inherits dir as descriptor 3. On Linux that descriptor leads past parents that
// are closed to the account, so we never loosen a folder's permissions.
func (a account) pathTo(ctx context.Context, dir *os.File) (string, error) {
	if a.other == nil {
		return dir.Name(), nil
	}
	for _, path := range []string{dir.Name(), "/proc/self/fd/3"} {
		probe := a.command(ctx, "/bin/sh", "-c", `test -w "$1"`, "sh", path)
		probe.ExtraFiles = []*os.File{dir}
		if probe.Run() == nil {
			return path, nil
		}
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return "", fmt.Errorf("PostgreSQL does not run as root, and user %d cannot write to %s: make that user its owner and let it enter the parent folders, or run duetime as a plain user", a.other.Uid, dir.Name())
}
