-- on_conflict "debounce": requests with one key become one run, and no two runs of the key overlap.

-- When a debounced task is due: as its spec asks, but within max_wait of the first request.
CREATE FUNCTION duetime.debounced_due(spec jsonb, first_request timestamptz, at timestamptz) RETURNS timestamptz
LANGUAGE sql STABLE RETURN
    least(duetime.due_of(spec, at), first_request + duetime.microseconds((spec -> 'metadata' -> 'max_wait_us')::float8));

-- Whether a locked task can take a spec in its own place. One that waits for other tasks
-- than the spec names cannot, since an old id with new parents could wait in a circle.
CREATE FUNCTION duetime.can_absorb(holder duetime.river_job, spec jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN
    (holder).finalized_at IS NULL AND (holder).attempted_at IS NULL
    AND (holder).metadata -> 'after' IS NOT DISTINCT FROM spec -> 'metadata' -> 'after'
    AND (holder).metadata -> 'when' IS NOT DISTINCT FROM spec -> 'metadata' -> 'when';

-- Makes a locked task what a spec asks for. It keeps its id, its creation, and whatever it waits for.
CREATE FUNCTION duetime.absorb(holder duetime.river_job, spec jsonb, at timestamptz) RETURNS duetime.river_job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    actor   text := spec -> 'metadata' ->> 'created_by';
    waiting boolean := holder.state = 'pending' AND holder.gate IS NULL;
    job     duetime.river_job;
BEGIN
    spec := jsonb_set(spec, '{metadata}', jsonb_strip_nulls(
        jsonb_build_object('max_wait_us', holder.metadata -> 'max_wait_us') || (spec -> 'metadata')
        || jsonb_build_object('created_by', holder.metadata -> 'created_by', 'follows', holder.metadata -> 'follows')));
    spec := spec || jsonb_build_object('run_at', duetime.instant(duetime.debounced_due(spec, holder.created_at, at)));

    UPDATE duetime.river_job j SET
        kind = t.kind, queue = t.queue, priority = t.priority, args = t.args, task_group = t.task_group, lane = t.lane,
        metadata = duetime.modified(t.metadata, actor, at), envelope = t.envelope, size = t.size, node = t.node, max_attempts = t.max_attempts,
        scheduled_at = t.scheduled_at, due_at = t.due_at, endpoint = t.endpoint, calendar = t.calendar,
        state = CASE WHEN waiting THEN j.state ELSE 'scheduled' END, serial = NULL, gate = NULL, has_turn = NULL
    FROM duetime.new_task(spec, at) AS t WHERE j.id = holder.id
    RETURNING j.* INTO job;
    PERFORM duetime.line_up_again(ARRAY[job.id]), duetime.record_edit(holder, job, actor, at);
    IF job.scheduled_at <> holder.scheduled_at THEN
        PERFORM duetime.record_change(job.id, at, actor, 'moved', duetime.shown_instant(holder.scheduled_at), duetime.shown_instant(job.scheduled_at));
    END IF;
    SELECT * INTO job FROM duetime.river_job WHERE id = holder.id;
    RETURN job;
END $$;

-- Locks the task that a new one with a key has to follow, and returns its id, or null: the
-- key's last task if that is running, or else the one which that had to follow, if it has not ended.
CREATE FUNCTION duetime.lock_predecessor(last duetime.river_job) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    found_id bigint;
BEGIN
    SELECT id INTO found_id FROM duetime.river_job
    WHERE id = CASE WHEN last.state = 'running' THEN last.id ELSE (last.metadata -> 'follows')::bigint END AND (finalized_at IS NULL) IS TRUE
    FOR NO KEY UPDATE;
    RETURN found_id;
END $$;

-- Makes a new task wait for its locked predecessor.
CREATE FUNCTION duetime.await_predecessor(child bigint, predecessor bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE duetime.river_job SET awaited = true WHERE id = predecessor AND NOT awaited;
    INSERT INTO duetime.dependency (parent_id, child_id, parent_key, any_end)
    SELECT id, child, key, true FROM duetime.river_job WHERE id = predecessor
    ON CONFLICT DO NOTHING; -- It may be named in after too.
END $$;
