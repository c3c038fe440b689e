// Package local runs a private PostgreSQL server for as long as the calling
// process lives.
//
// It uses an installed PostgreSQL, version 14 or later, and downloads one once
// if there is none. The server listens on a loopback port, behind a random
// password that only the folder's owner can read. Started by root, it runs as
// the user postgres or, failing that, nobody.
//
// [Start] keeps its data, and never deletes any. [StartTemp] is for tests and
// examples.
package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
)

// superuser is not "duetime": that would put the schema of the same name first on its search path.
const superuser = "postgres"

// Config says where and how a server runs.
type Config struct {
	// Dir holds the database, in a subfolder named postgres, and its log. It is
	// created if need be, and may hold other files. Default: [DefaultDir].
	Dir string

	// Settings are PostgreSQL parameters, each as name=value. They cannot
	// change where the server listens.
	Settings []string

	// Logger is told of slow steps, such as a download, and of a crash.
	// Default: silence.
	Logger *slog.Logger
}

// Server is a running PostgreSQL. Its methods are safe for concurrent use.
type Server struct {
	cluster  *cluster
	port     int
	password string
	process  *postmaster
}

// DefaultDir returns the folder in which duetime keeps this user's data:
// /var/lib/duetime for root, and otherwise duetime in $XDG_DATA_HOME or in the
// system's usual place for it.
func DefaultDir() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/lib/duetime", nil
	}
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "duetime"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find a data folder: %w; set DUETIME_DATA_DIR", err)
	}
	if runtime.GOOS == "darwin" {
		return filepath.Join(home, "Library", "Application Support", "duetime"), nil
	}
	return filepath.Join(home, ".local", "share", "duetime"), nil
}

// Start runs the database in cfg.Dir, creating it the first time, and returns
// once it accepts connections. It refuses a folder that another server holds,
// or that no PostgreSQL at hand can read.
//
// ctx bounds only the start. The server runs until [Server.Stop] or until this
// process ends, however it ends. Signals from the terminal do not reach it.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	return start(ctx, cfg, systemSources(), nil)
}

// StartTemp runs an empty database in a temporary folder, which is removed at
// [Server.Stop] or when this process ends, however it ends. Durability is off
// unless settings, each as name=value, turn it on.
func StartTemp(ctx context.Context, settings ...string) (*Server, error) {
	j, err := newJanitor()
	if err != nil {
		return nil, fmt.Errorf("make a temporary folder for PostgreSQL: %w", err)
	}
	cfg := Config{Dir: j.dir, Settings: append([]string{"fsync=off", "full_page_writes=off"}, settings...)}
	s, err := start(ctx, cfg, systemSources(), j)
	if err != nil {
		return nil, errors.Join(err, j.remove())
	}
	return s, nil
}

func start(ctx context.Context, cfg Config, from sources, j *janitor) (_ *Server, err error) {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.Dir == "" {
		if cfg.Dir, err = DefaultDir(); err != nil {
			return nil, err
		}
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("start the private PostgreSQL in %s: %w", cfg.Dir, err)
		}
	}()

	// Nothing is written to the folder until we know that we can run it.
	c, err := inspect(ctx, cfg, from)
	if err != nil {
		return nil, err
	}
	c.janitor = j

	lock, err := lockFolder(ctx, c.dir)
	if err != nil {
		return nil, err
	}
	s := &Server{cluster: c}
	if err := s.boot(ctx, cfg.Settings, lock); err != nil {
		_ = lock.Close()
		return nil, err
	}
	return s, nil
}

// boot takes a locked folder to a ready server, which then owns the lock.
func (s *Server) boot(ctx context.Context, settings []string, lock *os.File) error {
	c := s.cluster
	if err := c.createIfMissing(ctx); err != nil {
		return err
	}
	password, err := os.ReadFile(filepath.Join(c.dataDir(), passwordFile))
	if err != nil {
		return fmt.Errorf("read its password: %w; to use a database that duetime did not create, start it yourself and set DATABASE_URL", err)
	}
	s.password = string(password)

	data, err := c.claim(ctx, c.dataDir())
	if err != nil {
		return err
	}
	defer data.Close()

	if s.port, err = c.choosePort(); err != nil {
		return err
	}
	if s.process, err = c.launch(ctx, data, s.port, settings, lock); err != nil {
		return err
	}
	if err := c.savePort(s.port); err != nil {
		return errors.Join(err, s.process.stop())
	}
	return nil
}

// URL returns the superuser's connection string. It holds the password: keep it
// out of logs.
func (s *Server) URL() string { return superuserURL(s.password, s.port) }

// RunningURL returns the [Server.URL] of the server that another process runs
// in dir. It starts and changes nothing.
func RunningURL(dir string) (string, error) {
	c := &cluster{dir: dir}
	password, err := os.ReadFile(filepath.Join(c.dataDir(), passwordFile))
	if err != nil {
		return "", fmt.Errorf("find the private PostgreSQL: %w", err)
	}
	if readPIDFile(c.dataDir()).pid <= 0 {
		return "", fmt.Errorf("the private PostgreSQL in %s is not running", dir)
	}
	return superuserURL(string(password), c.savedPort()), nil
}

func superuserURL(password string, port int) string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(superuser, password),
		Host:     loopback(port),
		Path:     "/postgres",
		RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Addr returns the server's loopback host:port. A folder keeps its port from
// one start to the next, unless another program has taken it.
func (s *Server) Addr() string { return loopback(s.port) }

// BinDir returns the folder of the PostgreSQL programs in use.
func (s *Server) BinDir() string { return s.cluster.binDir }

// DataDir returns PostgreSQL's data directory.
func (s *Server) DataDir() string { return s.cluster.dataDir() }

// Done is closed when PostgreSQL has exited, whether stopped or crashed. The
// folder is then free for another [Start].
func (s *Server) Done() <-chan struct{} { return s.process.done }

// Stop disconnects all clients, shuts the server down cleanly and waits for it.
// It returns an error if the server had crashed. It may be called again.
func (s *Server) Stop() error {
	err := s.process.stop()
	if j := s.cluster.janitor; j != nil {
		err = errors.Join(err, j.remove())
	}
	return err
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
