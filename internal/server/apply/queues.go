package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/jobs"
)

type queue struct {
	Name string
	Rate float64
	Made bool // by a caller, and not only by a node or an executor
}

func queueKind() kind[queue, request.QueueSettings] {
	var users map[string]string // read at the first need, which is after the schedules have been pruned
	return kind[queue, request.QueueSettings]{
		name: "queues", list: listQueues, show: showQueue,
		put: func(ctx context.Context, tx pgx.Tx, name string, body request.QueueSettings, _ queue) (queue, []string, error) {
			q, _, err := body.Put(ctx, tx, name)
			return queue{name, q.Rate, true}, nil, err
		},
		remove: func(ctx context.Context, tx pgx.Tx, old queue) (err error) {
			if users == nil {
				if users, err = queueUsers(ctx, tx); err != nil {
					return err
				}
			}
			if user, used := users[old.Name]; used {
				return keep(fmt.Sprintf("schedule %q uses it", user))
			} else if user, unknown := users[anyQueue]; unknown {
				return keep(fmt.Sprintf("schedule %q may use it, and is encrypted with a key that this node lacks", user))
			}
			return jobs.DeleteQueue(ctx, tx, old.Name)
		},
		settle: func(body *request.QueueSettings, old queue) string {
			if body.Rate != nil || old.Rate == 0 {
				return ""
			}
			body.Rate = &old.Rate
			return fmt.Sprintf("its rate stays %g: give rate 0 to lift it", old.Rate)
		},
		builtIn: func(q queue) bool { return !q.Made && q.Rate == 0 },
	}
}

func showQueue(q queue) request.QueueSettings {
	if q.Rate == 0 {
		return request.QueueSettings{}
	}
	return request.QueueSettings{Rate: &q.Rate}
}

// listQueues counts no tasks, as [jobs.Queues] would. It leaves out a queue that only a node's
// own list has named: declaring that one is a change, since the other nodes then work it too.
func listQueues(ctx context.Context, db jobs.DB) (map[string]queue, error) {
	found, err := postgres.All(ctx, db, pgx.RowToStructByPos[queue], `
		SELECT q.name, coalesce(q.rate, 0), m.name IS NOT NULL
		FROM duetime.river_queue q LEFT JOIN duetime.made_queue m ON m.name = q.name AND NOT m.deleted
		WHERE m.name IS NOT NULL OR q.rate IS NOT NULL OR EXISTS (SELECT FROM duetime.executors() e WHERE e.name = q.name)`)
	if err != nil {
		return nil, fmt.Errorf("list queues: %w", err)
	}
	queues := make(map[string]queue, len(found))
	for _, q := range found {
		queues[q.Name] = q
	}
	return queues, nil
}

// anyQueue stands for the queues of a schedule that cannot be read.
const anyQueue = "*"

// queueUsers returns, for each queue that schedules name, the first of them.
func queueUsers(ctx context.Context, db jobs.DB) (map[string]string, error) {
	schedules, err := listSchedules(ctx, db)
	users := map[string]string{}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(schedules))) {
		s := schedules[name]
		if users[s.Task.Queue] = name; s.Then != nil {
			users[s.Then.Queue] = name
		}
		if s.Sealed {
			users[anyQueue] = name
		}
	}
	return users, err
}
