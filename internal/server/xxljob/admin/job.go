package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/jackc/pgx/v5"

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
	if err := checkAuthor(ctx, db, task); err != nil {
		return nil, err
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

// checkAuthor refuses a task that a token with a key prefix may have written through a node of
// the first release, which does not reserve this executor. What [xxljob.Kind] has let through has a
// format, and that release cannot edit it. For the rest, such a token reaches only keys under its prefix.
func checkAuthor(ctx context.Context, db postgres.DB, task jobs.Info) error {
	if task.Format != 0 {
		return nil
	}
	tokens, err := postgres.All(ctx, db, pgx.RowTo[string], `
		SELECT name FROM duetime.token WHERE key_prefix <> '' AND starts_with($1, key_prefix) AND (name = $2 OR $3) LIMIT 1`,
		task.Key, task.CreatedBy, !task.ModifiedAt.IsZero() || isFiring(task))
	if err != nil || len(tokens) == 0 {
		return unready(err)
	}
	return jobs.Fatal(fmt.Errorf("token %q, which may not use xxl-job, could have written this task through a node of an older version: "+
		"give its payload again over HTTP, or use a key outside that token's prefix", tokens[0]))
}
