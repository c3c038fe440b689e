package app_test

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/duetime/duetime/app"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/internal/testing/xxlexecutor"
	"github.com/duetime/duetime/jobs/jobstest"
)

const xxlToken = "the-executors-access-token"

// An xxlAdmin is a server with xxl-job turned on, and the handlers that its executors have:
//
//	quick    logs and returns its parameter
//	refuse   fails
//	slow     waits until its parameter is released, or until it is killed
//	deaf     waits until its parameter is released, even if it is killed
type xxlAdmin struct {
	*server
	gates *sync.Map // of channels, by parameter
}

func startXXL(t *testing.T, config app.Config) xxlAdmin {
	t.Parallel()
	return launchXXL(t, config)
}

func launchXXL(t *testing.T, config app.Config) xxlAdmin {
	config.XXLJobToken, config.NoOrders = xxlToken, true
	return xxlAdmin{launch(t, config), new(sync.Map)}
}

// startWithExecutor is startXXL with the default settings, and one executor that has registered.
func startWithExecutor(t *testing.T) (xxlAdmin, *xxlexecutor.Executor) {
	x := startXXL(t, app.Config{})
	return x, x.executor(xxlexecutor.Config{})
}

func (x xxlAdmin) gate(param string) chan struct{} {
	gate, _ := x.gates.LoadOrStore(param, make(chan struct{}))
	return gate.(chan struct{})
}

func (x xxlAdmin) release(param string) { close(x.gate(param)) }

// unregistered starts an executor of the app "shop".
func (x xxlAdmin) unregistered(config xxlexecutor.Config) *xxlexecutor.Executor {
	wait := func(ctx context.Context, run *xxlexecutor.Run) (string, error) {
		run.Log("waiting for " + run.Param)
		select {
		case <-x.gate(run.Param):
			run.Log("released")
			return run.Param, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	quick := func(_ context.Context, run *xxlexecutor.Run) (string, error) {
		run.Log("结算 " + run.Param)
		return run.Param, nil
	}
	config.App, config.Token = "shop", cmp.Or(config.Token, xxlToken)
	config.Handlers = map[string]xxlexecutor.Handler{
		"quick": quick, "GLUE_SHELL": quick, "slow": wait,
		"refuse": func(context.Context, *xxlexecutor.Run) (string, error) { return "", errors.New("库存不足") },
		"deaf":   func(_ context.Context, run *xxlexecutor.Run) (string, error) { return wait(x.t.Context(), run) },
	}
	e := xxlexecutor.Start(config)
	x.t.Cleanup(e.Close)
	e.PointAt(x.URL() + "/xxl-job-admin")
	return e
}

func (x xxlAdmin) executor(config xxlexecutor.Config) *xxlexecutor.Executor {
	x.t.Helper()
	e := x.unregistered(config)
	check.OK(x.t, e.Register())
	return e
}

// executors starts n, and returns them in the order of their addresses.
func (x xxlAdmin) executors(n int) (all []*xxlexecutor.Executor) {
	for range n {
		all = append(all, x.executor(xxlexecutor.Config{}))
	}
	slices.SortFunc(all, func(a, b *xxlexecutor.Executor) int { return strings.Compare(a.Address, b.Address) })
	return all
}

// add schedules one attempt at a handler, with the key as its parameter. more are further members of the payload.
func (x xxlAdmin) add(key, handler string, more ...string) {
	x.t.Helper()
	x.call("POST /v1/tasks", `{"key": %q, "executor": "xxl-job", "retry": {"max_attempts": 1}, "payload": {%s}}`,
		key, strings.Join(append(more, `"app": "shop", "param": "`+key+`", "handler": "`+handler+`"`), ", ")).is(201)
}

// fromExecutor makes one of an executor's calls by hand.
func (x xxlAdmin) fromExecutor(token, method, body string) answer {
	x.t.Helper()
	request := x.as("").request("POST /xxl-job-admin/api/"+method, strings.NewReader(body))
	request.Header.Set("XXL-JOB-ACCESS-TOKEN", token)
	return x.send(request)
}

// awaitRun returns the first run with a parameter that an executor has taken on.
func (x xxlAdmin) awaitRun(e *xxlexecutor.Executor, param string) xxlexecutor.Run {
	x.t.Helper()
	check.Eventually(x.t, "the run of "+param, func() bool { return len(runsOf(e, param)) > 0 })
	return runsOf(e, param)[0]
}

func runsOf(e *xxlexecutor.Executor, param string) []xxlexecutor.Run {
	return slices.DeleteFunc(e.Runs(), func(run xxlexecutor.Run) bool { return run.Param != param })
}

func (x xxlAdmin) attempts(key string) answer {
	return x.get("/v1/tasks/" + url.PathEscape(key) + "/attempts")
}

func (x xxlAdmin) awaitSQL(condition string) {
	x.t.Helper()
	check.Eventually(x.t, condition, func() (holds bool) {
		check.OK(x.t, x.Pool().QueryRow(x.t.Context(), `SELECT `+condition).Scan(&holds))
		return holds
	})
}

// outlast waits until a run is under suspicion, and then moves the clock on.
func (x xxlAdmin) outlast(suspicion string, d time.Duration) {
	x.t.Helper()
	x.awaitSQL(`EXISTS (SELECT FROM duetime.xxl_job_run WHERE suspicion = '` + suspicion + `')`)
	jobstest.Jump(x.t, x.Pool(), d)
}

// awaitLook waits until a whole look that began after this call has left the only run running.
func (x xxlAdmin) awaitLook() {
	x.t.Helper()
	for range 2 {
		var last string
		err := x.Pool().QueryRow(x.t.Context(), `SELECT look_at::text FROM duetime.xxl_job_run`).Scan(&last)
		check.True(x.t, err == nil, "the run has ended: %v", err)
		x.awaitSQL(`NOT EXISTS (SELECT FROM duetime.xxl_job_run WHERE held OR look_at = '` + last + `')`)
	}
	x.awaitSQL(`EXISTS (SELECT FROM duetime.xxl_job_run)`)
}
