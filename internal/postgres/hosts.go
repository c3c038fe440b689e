package postgres

import (
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A host is one of those that a URL lists.
type host struct {
	name string
	port uint16
}

// rememberHost has a pool with several hosts and target_session_attrs try first the
// one that last suited. pgx always starts from the top of the list. After a failover
// that may be a dead machine, and every new connection would wait out its timeout.
func rememberHost(config *pgxpool.Config) {
	if config.ConnConfig.ValidateConnect == nil {
		return // Any host suits, so their order is the user's preference.
	}
	var last atomic.Pointer[host]
	inherited := config.BeforeConnect
	config.BeforeConnect = func(ctx context.Context, conn *pgx.ConnConfig) error {
		if h := last.Load(); h != nil {
			tryFirst(&conn.Config, *h)
		}
		onConnect(&conn.Config, last.Store)
		if inherited == nil {
			return nil
		}
		// The model's hook has the last word, since it hears from all of the pools that were made like it.
		return inherited(ctx, conn)
	}
}

// ProbeOtherHosts tries a pool's other hosts, for when the one in use has stopped answering. If one of them
// suits, the pool and all that share its model go there first, and do not wait out the silent one.
func ProbeOtherHosts(ctx context.Context, pool *pgxpool.Pool) {
	config := pool.Config()
	conn := &config.ConnConfig.Config
	if conn.ValidateConnect == nil || config.BeforeConnect(ctx, config.ConnConfig) != nil {
		return
	}
	if _, others := split(conn, host{conn.Host, conn.Port}); len(others) > 0 {
		setTargets(conn, others)
		if found, err := pgconn.ConnectConfig(ctx, conn); err == nil {
			_ = found.Close(ctx) // It has been remembered.
		}
	}
}

// tryFirst moves a host to the front.
func tryFirst(config *pgconn.Config, first host) {
	front, back := split(config, first)
	setTargets(config, slices.Concat(front, back))
}

// split returns a host's targets, and all others. It may be listed twice, with TLS and without, and those keep their order.
func split(config *pgconn.Config, h host) (own, others []*pgconn.FallbackConfig) {
	for _, target := range targetsOf(config) {
		if (host{target.Host, target.Port}) == h {
			own = append(own, target)
		} else {
			others = append(others, target)
		}
	}
	return own, others
}

func setTargets(config *pgconn.Config, all []*pgconn.FallbackConfig) {
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = all[0].Host, all[0].Port, all[0].TLSConfig, all[1:]
}

func targetsOf(config *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

// onConnect tells f which host one connection has reached. pgx gives only its address, so the lookups are noted on the way.
func onConnect(config *pgconn.Config, f func(*host)) {
	var hostAt sync.Map // by address; a caller may copy a connection's config, and so share it
	lookup, afterConnect := config.LookupFunc, config.AfterConnect
	config.LookupFunc = func(ctx context.Context, name string) ([]string, error) {
		addresses, err := lookup(ctx, name)
		for _, target := range targetsOf(config) {
			if target.Host != name {
				continue
			}
			for _, address := range addresses {
				hostAt.Store(net.JoinHostPort(address, strconv.Itoa(int(target.Port))), &host{name, target.Port})
			}
		}
		return addresses, err
	}
	config.AfterConnect = func(ctx context.Context, session *pgconn.PgConn) error {
		if reached, known := hostAt.Load(session.Conn().RemoteAddr().String()); known {
			f(reached.(*host))
		}
		if afterConnect == nil {
			return nil
		}
		return afterConnect(ctx, session)
	}
}
