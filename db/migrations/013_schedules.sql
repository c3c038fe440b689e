-- Recurring schedules. Any node's planner locks those whose look_at has come,
-- adds their firings as tasks and moves them on, in one transaction.

-- +goose Up

CREATE TABLE duetime.schedule (
    name        text COLLATE "C" PRIMARY KEY,
    rule        jsonb NOT NULL,       -- when it fires, and its policies
    template    text NOT NULL,        -- the tasks of a firing: JSON, perhaps sealed
    anchor      timestamptz NOT NULL, -- nothing fires earlier; a fixed rate counts from here
    paused      boolean NOT NULL,
    revision    bigint NOT NULL DEFAULT 1, -- counts callers' changes, not the planner's

    next_at     timestamptz, -- null if there is none, or it depends on a run's end
    look_at     timestamptz, -- when the planner has something to decide; null once the schedule has ended
    last_at     timestamptz, -- when the last firing was due
    made_at     timestamptz, -- when it was made
    runs        bigint[] NOT NULL DEFAULT '{}', -- its tasks, and earlier ones that were unfinished then
    error       text,        -- why the planner could not fire it

    created_at  timestamptz NOT NULL,
    created_by  text NOT NULL,
    modified_at timestamptz,
    modified_by text NOT NULL DEFAULT ''
) WITH (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX schedule_due ON duetime.schedule (look_at) WHERE NOT paused;

-- Those of the tasks that are still stored, in order: [{"id", "key", "finished_at"}].
-- +goose StatementBegin
CREATE FUNCTION duetime.schedule_runs(ids bigint[]) RETURNS jsonb LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_agg(jsonb_build_object('id', id, 'key', key, 'finished_at', finalized_at) ORDER BY id), '[]')
            FROM duetime.river_job WHERE id = ANY (ids));
END $$;
-- +goose StatementEnd
