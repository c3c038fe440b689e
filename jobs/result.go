package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/duetime/duetime/internal/attempt"
	"github.com/duetime/duetime/jobs/internal/store"
)

// MaxResult is the size of the largest result, in bytes of JSON.
const MaxResult = 64 << 10

// SetResult gives a task a result, which [Info.Result] has once this attempt has
// succeeded. If the attempt ends in any other way, the result is dropped. ctx must
// be that of the executor that is running the task.
func SetResult[T any](ctx context.Context, task Info, result T) error {
	own := ownTasks(ctx)
	i := slices.IndexFunc(own, func(row *store.Task) bool { return row.ID == task.ID })
	if i < 0 {
		return fmt.Errorf("set the result of task %q: the context is not that of its executor", task.Key)
	}
	text, isJSON := any(result).(json.RawMessage)
	if !isJSON {
		var err error
		if text, err = json.Marshal(result); err != nil {
			return Invalid("result", "%v", err)
		}
	}
	if err := checkJSON("result", text, MaxResult); err != nil {
		return err
	}
	own[i].Result = KeyringFrom(ctx).Seal(text, attempt.ResultAAD(task.ID))
	return nil
}
