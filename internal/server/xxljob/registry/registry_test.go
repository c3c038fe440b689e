package registry_test

import (
	"testing"

	"github.com/duetime/duetime/internal/server/xxljob/registry"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestAnAppsInstancesAreItsLiveAddresses(t *testing.T) {
	t.Parallel()
	pool := jobstest.Database(t)
	check.Must(pool.Exec(t.Context(), `
		INSERT INTO duetime.xxl_job_address (app, listed, address, heard_at, refusal) VALUES
			('orders', false, 'http://a/', now(), NULL),
			('orders', false, 'http://b/', now(), NULL),
			('orders', false, 'http://silent/', now() - interval '91 seconds', NULL),
			('orders', false, 'http://refused/', now(), 'on the deny list'),
			('stock', true, 'http://listed/', now() - interval '1 day', NULL),
			('stock', false, 'http://registered/', now(), NULL)`))

	for app, want := range map[string]int{"orders": 2, "stock": 1, "other": 0} {
		var counted int
		check.OK(t, pool.QueryRow(t.Context(), `SELECT duetime.xxl_job_instances($1)`, app).Scan(&counted))
		check.Equal(t, "the instances of "+app, counted, want)
		check.Equal(t, "the live addresses of "+app, len(check.Must(registry.Get(t.Context(), pool, app)).Live), want)
	}
}
