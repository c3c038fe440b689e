package schedule

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/internal/auditlog"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

// RunNow fires a schedule once more, even a paused or ended one, and returns
// the tasks. The phase stays, except that AfterEach counts from this run's end.
// Where [OverlapSkip] would skip the firing, it waits its turn.
func RunNow(ctx context.Context, db Beginner, name string) ([]jobs.Scheduled, error) {
	return RunEdited(ctx, db, name, nil)
}

// RunEdited is [RunNow] with other content for this one firing's task, such as
// another payload. edit is as [jobs.Change.Edit], and is given the task's executor and content.
func RunEdited(ctx context.Context, db Beginner, name string, edit func(jobs.Info) (jobs.Content, error)) (tasks []jobs.Scheduled, err error) {
	err = postgres.Transact(ctx, db, func(tx pgx.Tx) error {
		p, err := planExtra(ctx, tx, name)
		if err != nil {
			return err
		}
		t, err := p.openToRun(ctx)
		if err != nil {
			return err
		}
		if err := p.info(ctx).allowQueues(ctx); err != nil {
			return err
		}
		if edit != nil {
			if t.Task, err = t.Task.edited(edit, p.rule.Shards); err != nil {
				return err
			}
		}
		p.fireExtra(ByHand)
		if tasks, err = p.executeExtra(ctx, tx, t); err != nil {
			return err
		}
		return auditlog.RecordAction(ctx, tx, "run", subject(name))
	})
	return tasks, err
}

func (t task) edited(edit func(jobs.Info) (jobs.Content, error), shards int) (_ task, err error) {
	spec := t.spec()
	if spec.Content, err = edit(jobs.Info{Executor: spec.Executor, Content: spec.Content}); err != nil {
		return t, err
	}
	return taskOf(spec, jobs.Caller{}), checkCopies(shards, spec.RawPayload)
}

// planExtra locks a schedule, and starts a plan for a firing that is not one of its instants.
func planExtra(ctx context.Context, tx pgx.Tx, name string) (plan, error) {
	r, err := lock(ctx, tx, name)
	if err != nil {
		return plan{}, err
	}
	now, err := jobs.Now(ctx, tx)
	return newPlan(r, series{rule: r.rule, calendar: r.calendar}, now), err
}

func (p *plan) openToRun(ctx context.Context) (template, error) {
	t, err := p.open(ctx)
	if err != nil {
		return t, jobs.Refusal(jobs.ErrConflict, "schedule_sealed", "", "cannot run schedule %q: %v", p.name, err)
	}
	return t, nil
}

func (p *plan) executeExtra(ctx context.Context, tx pgx.Tx, t template) ([]jobs.Scheduled, error) {
	nodes, err := jobs.Nodes(ctx, tx)
	if err != nil {
		return nil, err
	}
	if err := p.build(ctx, tx, t, nodes); err != nil {
		return nil, err
	}
	tasks, err := execute(ctx, tx, []plan{*p})
	if err != nil {
		return nil, err
	}
	return tasks, jobs.Nudge(ctx, tx, dutyName)
}
