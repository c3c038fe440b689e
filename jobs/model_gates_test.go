package jobs_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/internal/store"
)

// gatedTask is all that the contract says of a task with a serial or a limit.
type gatedTask struct {
	key, serial, limit string
	id                 int64
	state              jobs.State
	runAt              time.Time
	hasTurn            bool
	fence              store.Fence
}

func (task *gatedTask) due() bool {
	return task.state == jobs.Pending && task.runAt.Before(time.Now().Add(time.Minute))
}

// gatesModel plays callers and nodes, in two queues. It allows only the starts that
// order and limits do, and requires that no task is left waiting which could start.
type gatesModel struct {
	*world
	tasks       []*gatedTask
	concurrency map[string]int
	bookmarks   map[string]store.Bookmark
}

var modelQueues = []string{"remind", "other"}

// obstacle says why a task may not start, or returns "".
func (m *gatesModel) obstacle(task *gatedTask) string {
	running := 0
	for _, other := range m.tasks {
		if other == task || other.state.Finished() {
			continue
		}
		earlier := cmp.Or(other.runAt.Compare(task.runAt), cmp.Compare(other.id, task.id)) < 0
		if task.serial != "" && other.serial == task.serial && !task.hasTurn && (other.hasTurn || earlier) {
			return other.key + " is before it"
		}
		if other.limit == task.limit && other.state == jobs.Running {
			running++
		}
	}
	switch {
	case !task.due():
		return "it is not due"
	case task.limit != "" && running >= m.concurrency[task.limit]:
		return "its limit is reached"
	}
	return ""
}

func (m *gatesModel) draw(t *rapid.T, states ...jobs.State) *gatedTask {
	fit := slices.DeleteFunc(slices.Clone(m.tasks), func(task *gatedTask) bool { return !slices.Contains(states, task.state) })
	if len(fit) == 0 {
		t.Skip("no task is in such a state")
	}
	return fit[rapid.IntRange(0, len(fit)-1).Draw(t, "task")]
}

// drawInstant gives few values, so that ties are common.
func drawInstant(t *rapid.T) jobs.Due {
	return jobs.At(time.Now().Truncate(24*time.Hour).AddDate(0, 0, rapid.SampledFrom([]int{-3, -2, -1, -1, 5}).Draw(t, "day")))
}

func (m *gatesModel) schedule(t *rapid.T) {
	specs := make([]jobs.Spec, rapid.IntRange(1, 3).Draw(t, "batch"))
	for i := range specs {
		specs[i] = jobs.Spec{
			Executor: "remind", Key: fmt.Sprint("k", len(m.tasks)+i), Due: drawInstant(t), Retry: jobs.Retry{Delay: time.Hour},
			Queue: rapid.SampledFrom(modelQueues).Draw(t, "queue"), Priority: rapid.IntRange(1, 2).Draw(t, "priority"),
			Serial: rapid.SampledFrom([]string{"s", "t", ""}).Draw(t, "serial"),
		}
		if key := rapid.SampledFrom([]string{"l", "", "m"}).Draw(t, "limit"); key != "" {
			specs[i].Limit = jobs.Limit{Key: key, Concurrency: rapid.IntRange(1, 2).Draw(t, "concurrency")}
			m.concurrency[key] = specs[i].Limit.Concurrency
		}
	}
	added, err := jobs.AddMany(m.ctx, m.pool, specs)
	expect(t, err, true)
	for _, a := range added {
		m.tasks = append(m.tasks, &gatedTask{key: a.Key, serial: a.Serial, limit: a.Limit.Key, id: a.ID, state: jobs.Pending, runAt: a.RunAt})
	}
}

func (m *gatesModel) move(t *rapid.T) {
	task := m.draw(t, jobs.Pending)
	moved, err := jobs.Move(m.ctx, m.pool, task.key, drawInstant(t))
	expect(t, err, true)
	task.runAt = moved.RunAt
}

func (m *gatesModel) cancel(t *rapid.T) {
	task := m.draw(t, jobs.Pending, jobs.Running)
	_, err := jobs.Cancel(m.ctx, m.pool, task.key)
	expect(t, err, true)
	if task.state == jobs.Pending {
		task.state = jobs.Cancelled
	}
}

func (m *gatesModel) runNow(t *rapid.T) {
	task := m.draw(t, jobs.Pending, jobs.Failed)
	run, err := jobs.RunNow(m.ctx, m.pool, task.key)
	expect(t, err, true)
	task.state, task.runAt, task.hasTurn = jobs.Pending, run.RunAt, task.hasTurn && task.state == jobs.Pending
}

func (m *gatesModel) finish(t *rapid.T) {
	task := m.draw(t, jobs.Running)
	how := rapid.SampledFrom([]attempt.Outcome{attempt.Succeeded, attempt.Failed, attempt.Fatal, attempt.Interrupted, attempt.Postponed}).Draw(t, "ending")
	_, err := store.Finish(m.ctx, m.pool, []store.Outcome{{Fence: task.fence, Ending: how}})
	expect(t, err, true)
	ended := m.get(task.key) // TestTasksFollowTheStateMachine holds this to the contract.
	task.state, task.runAt = ended.State, ended.RunAt
}

// claimFrom reports whether the claim did anything.
func (m *gatesModel) claimFrom(t *rapid.T, queue string) bool {
	result, err := store.Claim{
		Node: "model", Queue: queue, Executors: []string{"remind"}, Limit: 3, Bookmark: m.bookmarks[queue],
	}.Run(m.ctx, m.pool)
	expect(t, err, true)
	m.bookmarks[queue] = result.Bookmark
	for _, claimed := range result.Tasks {
		task := m.tasks[slices.IndexFunc(m.tasks, func(task *gatedTask) bool { return task.id == claimed.ID })]
		check.Equal(t, "the obstacle to the claim of "+task.key, m.obstacle(task), "")
		task.state, task.hasTurn, task.fence = jobs.Running, true, store.NewFence(task.id, *claimed.StartedAt)
	}
	return len(result.Tasks) > 0 || result.More
}

func (m *gatesModel) claim(t *rapid.T) {
	m.claimFrom(t, rapid.SampledFrom(modelQueues).Draw(t, "queue"))
}

// claimBesideALock has a caller hold a task through some claims, and then think better of it.
func (m *gatesModel) claimBesideALock(t *rapid.T) {
	task := m.draw(t, jobs.Pending)
	tx, err := m.pool.Begin(m.ctx)
	expect(t, err, true)
	defer func() { _ = tx.Rollback(m.ctx) }()
	_, err = jobs.Cancel(m.ctx, tx, task.key)
	expect(t, err, true)
	for _, queue := range modelQueues {
		m.claimFrom(t, queue)
	}
}

// settle claims until nothing happens, with every call made due.
func (m *gatesModel) settle(t *rapid.T) {
	for round, busy := 0, true; busy; round++ {
		if round == 100 {
			t.Fatalf("the claims never come to rest")
		}
		m.exec(`UPDATE duetime.gate_wakeup SET at = now()`)
		busy = m.count(`SELECT count(*) FROM duetime.gate_wakeup`) > 0
		for _, queue := range modelQueues {
			busy = m.claimFrom(t, queue) || busy
		}
		busy = busy || m.count(`SELECT count(*) FROM duetime.gate_wakeup`) > 0
	}
	for _, task := range m.tasks {
		if m.obstacle(task) == "" {
			t.Fatalf("%s could start, and is %+v", task.key, m.get(task.key))
		}
		if stored := m.get(task.key); task.due() && !stored.Waiting {
			t.Fatalf("%s does not say that it waits, though %s", task.key, m.obstacle(task))
		}
	}
}

func TestOrderAndLimitsHoldAndNoKeyIsLeftStuck(t *testing.T) {
	w := newModelWorld(t, modelQueues...)
	rapid.Check(t, func(t *rapid.T) {
		w.exec(`DELETE FROM duetime.gate; DELETE FROM duetime.gate_wakeup; DELETE FROM duetime.limit_setting; TRUNCATE duetime.river_job`)
		m := &gatesModel{world: w, concurrency: map[string]int{}, bookmarks: map[string]store.Bookmark{}}
		t.Repeat(map[string]func(*rapid.T){
			"schedule": m.schedule, "move": m.move, "cancel": m.cancel, "run": m.runNow, "lock": m.claimBesideALock,
			"claim": m.claim, "settle": m.settle, "finish": m.finish, "finish again": m.finish,
		})
		m.settle(t)
	})
}
