package jobs

import (
	"context"
	"fmt"

	"github.com/duetime/duetime/internal/auth"
	"github.com/duetime/duetime/jobs/internal/store"
)

// AllowQueue returns an [ErrForbidden] refusal if the context's caller is a token
// that is bound to other queues. [Add], [Update], [RunNow] and [Bulk] check for
// themselves; this is for work that becomes a task later. field may be empty.
func AllowQueue(ctx context.Context, field, queue string) error {
	queues := auth.From(ctx)
	if queues.Allows(queue) {
		return nil
	}
	return outsideQueues(queues, field, fmt.Sprintf("cannot give work to the queue %.80q", queue))
}

func outsideQueues(queues auth.Queues, field, cause string) error {
	return &Error{Kind: ErrForbidden, Code: "outside_queues", Field: field, Detail: fmt.Sprintf("%s: this token's queues are %s", cause, queues)}
}

// allowQueueOf is [AllowQueue] for the queue of a stored task. Only a bound caller pays for reading it.
func allowQueueOf(ctx context.Context, db DB, do, key string) error {
	if !auth.From(ctx).Bound() {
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
	queues := auth.From(ctx)
	switch names := queues.Names(); {
	case !queues.Bound() || b.Action == ActionCancel:
		return b.Filter.Queue, nil
	case b.Filter.Queue != "":
		return b.Filter.Queue, AllowQueue(ctx, "filter.queue", b.Filter.Queue)
	case len(names) == 1:
		return names[0], nil
	}
	return "", outsideQueues(queues, "filter.queue", fmt.Sprintf("must be given to %s tasks", b.Action))
}
