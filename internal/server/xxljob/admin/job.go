package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/duetime/duetime/internal/postgres"
	"github.com/duetime/duetime/internal/server/xxljob"
	"github.com/duetime/duetime/internal/server/xxljob/protocol"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/schedule"
)

// oneOffSlots is how many one-off tasks of a handler run at once at an address. Each takes a thread there.
const oneOffSlots = 32

// A job is a task as xxl-job sees it.
type job struct {
	xxljob.Payload
	task jobs.Info
	// name is that of the task's schedule, or else of its handler. Tasks with one name share slots, each of which is a jobId.
	name  string
	slots int
	// part tells the runs to which a block strategy applies from other shards, and from a schedule's follow-up.
	part    string
	request protocol.Run // without its ids
}

// jobOf checks a task, and reads its script if it has one.
func jobOf(ctx context.Context, db postgres.DB, task jobs.Info) (*job, error) {
	payload, err := xxljob.ParsePayload(task.RawPayload)
	if err != nil {
		return nil, jobs.Fatal(err)
	} else if payload.Route == xxljob.Broadcast && task.Shard.Count == 0 {
		return nil, jobs.Fatal(errors.New(`a broadcast is one task for each executor: give its schedule "shards": "instances"`))
	}

	work := fmt.Sprintf("%q %q", payload.Handler, payload.Script)
	j := &job{Payload: payload, task: task, name: fmt.Sprintf("%q %s", payload.App, work), slots: 1, part: fmt.Sprint(work, task.Shard.Index)}
	if isFiring(task) {
		j.name = task.Group
	} else if payload.Block == "" {
		j.slots = oneOffSlots
	}
	j.request = protocol.Run{
		Handler: j.Handler, Param: j.Param, Block: string(cmp.Or(j.Block, xxljob.Serial)), GlueType: protocol.Bean,
		TimeoutSeconds: int(math.Ceil(task.Timeout.Seconds())), LogTime: task.StartedAt.UnixMilli(),
		ShardIndex: task.Shard.Index, ShardCount: max(task.Shard.Count, 1),
	}
	if j.Script == "" {
		return j, nil
	}
	script, err := xxljob.GetScript(ctx, db, j.Script)
	if errors.Is(err, jobs.ErrNotFound) {
		return nil, err
	}
	j.request.GlueType, j.request.GlueSource, j.request.GlueTime = script.Type, script.Source, script.ModifiedAt.UnixMilli()
	return j, unready(err)
}

// isFiring reports whether a schedule has made the task.
func isFiring(task jobs.Info) bool {
	at := strings.LastIndex(task.Key, "@")
	return at > 0 && task.Group == schedule.Runs(task.Key[:at]).Group
}
