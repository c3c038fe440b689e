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
			dead := check.Must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
			defer dead.Close()
			var dialled atomic.Int32
			go func() {
				for conn, err := dead.Accept(); err == nil; conn, err = dead.Accept() {
					dialled.Add(1)
					_ = conn.Close()
				}
			}()

			u := check.Must(url.Parse(jobstest.Database(t).Config().ConnString()))
			u.Host, u.RawQuery = dead.Addr().String()+","+u.Host, u.RawQuery+"&target_session_attrs=read-write"
			model := check.Must(db.Open(ctx, u.String()))
			defer model.Close()
			fork := check.Must(db.Fork(ctx, model, "probe", 1))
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
