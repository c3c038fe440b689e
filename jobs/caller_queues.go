package jobs

import (
	"context"
	"fmt"
	"strings"

	"github.com/duetime/duetime/internal/auth"
	"github.com/duetime/duetime/jobs/internal/store"
)

// AllowQueue returns an [ErrForbidden] refusal if the context's caller is a token
// that is bound to other queues. [Add], [Update], [RunNow] and [Bulk] check for
// themselves; this is for work that becomes a task later. field may be empty.
func AllowQueue(ctx context.Context, field, queue string) error {
	caller := auth.From(ctx)
	if caller.AllowsQueue(queue) {
		return nil
	}
	return outsideQueues(caller.Queues, field, fmt.Sprintf("cannot give work to the queue %.80q", queue))
}

func outsideQueues(queues []string, field, cause string) error {
	return Refusal(ErrForbidden, "outside_queues", field, "%s: this token's queues are %s", cause, strings.Join(queues, ", "))
}

// allowQueueOf is [AllowQueue] for the queue of a stored task. Only a bound caller pays for reading it.
func allowQueueOf(ctx context.Context, db DB, do, key string) error {
	if auth.From(ctx).Queues == nil {
		return nil
	}
	task, err := store.Get(ctx, db, store.Ref{Key: key})
	if err != nil {
		return explainKey(err, do, key)
	}
	return AllowQueue(ctx, "", task.Queue)
}

// allowedQueue returns the queue to which the change is narrowed, which is empty for all.
// A filter holds one queue, so a caller that is bound to several has to choose.
func (b Bulk) allowedQueue(ctx context.Context) (string, error) {
	queues := auth.From(ctx).Queues
	switch {
	case queues == nil || b.Action == ActionCancel:
		return b.Filter.Queue, nil
	case b.Filter.Queue != "":
		return b.Filter.Queue, AllowQueue(ctx, "filter.queue", b.Filter.Queue)
	case len(queues) == 1:
		return queues[0], nil
	}
	return "", outsideQueues(queues, "filter.queue", fmt.Sprintf("must be given to %s tasks", b.Action))
}
