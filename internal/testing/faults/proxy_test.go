package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/duetime/duetime/internal/testing/check"
)

// toxic returns a toxiproxy in front of the database.
func (c *cluster) toxic() *toxiproxy.Proxy {
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(server, "database", check.FreeAddress(c), c.postgres.Addr())
	check.OK(c, proxy.Start())
	c.Cleanup(proxy.Stop)
	return proxy
}

// blackhole is a proxy that can lose connections as a firewall does: neither
// end is told, then or ever. Toxiproxy closes them when its fault is lifted.
type blackhole struct {
	net.Listener
	generation atomic.Int32 // connections of an earlier generation are lost
	down       atomic.Bool  // new connections are lost too
}

func (s *blackhole) dropConnections() { s.generation.Add(1) }

func (c *cluster) blackhole() *blackhole {
	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	s, upstream := &blackhole{Listener: listener}, c.postgres.Addr()
	var pipes sync.WaitGroup
	c.Cleanup(func() {
		_ = s.Close()
		pipes.Wait()
	})
	pipes.Go(func() {
		for client, err := s.Accept(); err == nil; client, err = s.Accept() {
			generation := s.generation.Load()
			if s.down.Load() {
				// The server is not dialled: if it is dead the client would learn so, and if it
				// is shutting down it would wait for this connection's authentication_timeout.
				context.AfterFunc(c.ctx, func() { _ = client.Close() })
				continue
			}
			server, err := net.Dial("tcp", upstream)
			if err != nil {
				_ = client.Close()
				continue
			}
			pipe := func(to, from net.Conn) {
				defer context.AfterFunc(c.ctx, func() { _ = from.Close() })()
				_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
					if generation != s.generation.Load() {
						return len(data), nil
					}
					return to.Write(data)
				}), from)
				if generation != s.generation.Load() {
					<-c.ctx.Done()
				}
				_ = to.Close()
			}
			pipes.Go(func() { pipe(server, client) })
			pipes.Go(func() { pipe(client, server) })
		}
	})
	return s
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// pgbouncer runs PgBouncer in transaction mode, and returns its address. It asks for the database's own password.
func (c *cluster) pgbouncer() string {
	program := check.Program(c, "pgbouncer", "/usr/sbin/pgbouncer")
	database := check.Must(pgx.ParseConfig(c.postgres.URL()))
	address := check.FreeAddress(c)
	_, port, _ := strings.Cut(address, ":")
	dir := check.Must(os.MkdirTemp("", "pgbouncer"))
	c.Cleanup(func() { _ = os.RemoveAll(dir) })
	config := filepath.Join(dir, "pgbouncer.ini")
	users := filepath.Join(dir, "users.txt")
	check.OK(c, os.WriteFile(users, fmt.Appendf(nil, "%q %q\n\"functions\" \"functions\"\n", database.User, database.Password), 0o600))
	check.OK(c, os.WriteFile(config, fmt.Appendf(nil,
		"[databases]\n* = host=%s port=%d\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\n"+
			"unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = %s\npool_mode = transaction\ndefault_pool_size = 6\n",
		database.Host, database.Port, port, users), 0o600))

	command := exec.CommandContext(c.ctx, program, "--quiet", config)
	command.Stderr = c.log
	if os.Geteuid() == 0 { // It refuses to run as root.
		nobody := check.Must(user.Lookup("nobody"))
		uid, _ := strconv.Atoi(nobody.Uid)
		check.OK(c, errors.Join(os.Chown(dir, uid, -1), os.Chown(config, uid, -1), os.Chown(users, uid, -1)))
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid)}}
	}
	check.OK(c, command.Start())
	c.Cleanup(func() { _ = command.Wait() })
	return address
}
