package postgres_test

import (
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/duetime/duetime/db"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestAProbeOfOtherHostsSparesEveryPoolTheFirstHost(t *testing.T) {
	for probed, want := range map[bool]int32{false: 1, true: 0} {
		t.Run(fmt.Sprint("probed ", probed), func(t *testing.T) {
			ctx := t.Context()
			dead, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
			check.OK(t, err)
			defer dead.Close()
			var dialled atomic.Int32
			go func() {
				for conn, err := dead.Accept(); err == nil; conn, err = dead.Accept() {
					dialled.Add(1)
					_ = conn.Close()
				}
			}()

			u, err := url.Parse(jobstest.Database(t).Config().ConnString())
			check.OK(t, err)
			u.Host, u.RawQuery = dead.Addr().String()+","+u.Host, u.RawQuery+"&target_session_attrs=read-write"
			model, err := db.Open(ctx, u.String())
			check.OK(t, err)
			defer model.Close()
			fork, err := db.Fork(ctx, model, "probe", 1)
			check.OK(t, err)
			defer fork.Close()

			if probed {
				postgres.ProbeOtherHosts(ctx, fork)
			}
			check.OK(t, model.Ping(ctx))
			check.OK(t, fork.Ping(ctx))
			check.Equal(t, "dials of the first host", dialled.Load(), want)
		})
	}
}
