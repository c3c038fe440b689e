package db_test

import (
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestNewConnectionsStartFromTheHostThatLastTookWrites(t *testing.T) {
	dead := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	var tries atomic.Int32
	var accepting sync.WaitGroup
	defer accepting.Wait()
	defer dead.Close()
	accepting.Go(func() {
		for conn, err := dead.Accept(); err == nil; conn, err = dead.Accept() {
			tries.Add(1)
			_ = conn.Close()
		}
	})
	address := check.Must(url.Parse(jobstest.Database(t).Config().ConnString()))
	query := address.Query()
	query.Set("target_session_attrs", "read-write")
	address.Host, address.RawQuery = dead.Addr().String()+","+address.Host, query.Encode()

	pool := check.Must(db.Open(t.Context(), address.String()))
	defer pool.Close()
	check.OK(t, pool.Ping(t.Context()))
	atFirst := tries.Load()

	pool.Reset()
	check.OK(t, pool.Ping(t.Context()))
	fork := check.Must(db.Fork(t.Context(), pool, "fork", 1))
	defer fork.Close()
	check.OK(t, fork.Ping(t.Context()))
	if all := tries.Load(); atFirst == 0 || all != atFirst {
		t.Errorf("the dead host was tried %d times for the first connection, and %d times for later ones", atFirst, all-atFirst)
	}
}
