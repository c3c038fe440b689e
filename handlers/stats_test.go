package handlers_test

import (
	"testing"
	"time"

	"github.com/duetime/duetime/jobs/jobstest"
)

func TestStatsCountByExecutorForAnUnconfinedToken(t *testing.T) {
	s := newSite(t)
	s.call("GET /v1/stats", "", 200, `"items":[]`)
	s.call("POST /v1/tasks", `{"executor": "sweep"}`, 201)
	jobstest.Advance(t, s.pool, s.runner, time.Minute)
	s.call("GET /v1/stats?by=minute", "", 200, `"executor":"sweep","attempts":1,"succeeded":1`, `"p99":`)
	s.call("GET /v1/stats?by=week", "", 422, `"field":"by"`)
	s.confined().call("GET /v1/stats", "", 403)
}
