package registry_test

import (
	"testing"

	"github.com/duetime/duetime/internal/server/xxljob/registry"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs/jobstest"
)

func TestInstancesCountsTheLiveAddressesOfThePayloadsApp(t *testing.T) {
	t.Parallel()
	pool := jobstest.Database(t)
	_, err := pool.Exec(t.Context(), `
		INSERT INTO duetime.xxl_job_address (app, listed, address, heard_at, refusal) VALUES
			('orders', false, 'http://a/', now(), NULL),
			('orders', false, 'http://b/', now(), NULL),
			('orders', false, 'http://silent/', now() - interval '91 seconds', NULL),
			('orders', false, 'http://refused/', now(), 'on the deny list'),
			('stock', true, 'http://listed/', now() - interval '1 day', NULL),
			('stock', false, 'http://registered/', now(), NULL)`)
	check.OK(t, err)

	for payload, want := range map[string]int{`{"app": "orders"}`: 2, `{"app": "stock"}`: 1, `{"app": "other"}`: 0, `[]`: 0, ``: 0} {
		if got, err := registry.Instances(t.Context(), pool, []byte(payload)); got != want || err != nil {
			t.Errorf("%s: got %d and %v, want %d", payload, got, err, want)
		}
	}
}
