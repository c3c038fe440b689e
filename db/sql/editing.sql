-- Changing what a task carries, and where it runs. Only Go can open an envelope, so it edits, and these store.

-- Gives a locked task new content: {"args", "envelope", "endpoint"}.
CREATE FUNCTION duetime.edit_task(old duetime.river_job, content jsonb, actor text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at           timestamptz := duetime.clock();
    new_endpoint text := coalesce(content ->> 'endpoint', '');
    job          duetime.river_job;
BEGIN
    IF new_endpoint NOT IN ('', old.endpoint) THEN
        PERFORM duetime.check_endpoint('endpoint', new_endpoint, old.kind);
    END IF;
    UPDATE duetime.river_job
    SET args = content -> 'args', lane = content -> 'args' ->> 'lane', envelope = content ->> 'envelope',
        size = duetime.content_size(content -> 'args', content ->> 'envelope'),
        metadata = duetime.modified(metadata - 'endpoint', actor, at)
                   || jsonb_strip_nulls(jsonb_build_object('endpoint', nullif(new_endpoint, '')))
    WHERE id = old.id RETURNING * INTO job;

    IF new_endpoint <> old.endpoint THEN
        -- It leaves the old endpoint's policy and its line. Writing the time tells its gates and the alarms.
        UPDATE duetime.river_job
        SET endpoint = new_endpoint, inherited = NULL, max_attempts = duetime.inherited_attempts(max_attempts, metadata, inherited, NULL),
            gate = NULL, state = CASE WHEN state = 'pending' AND gate IS NOT NULL THEN 'scheduled' ELSE state END, scheduled_at = scheduled_at
        WHERE id = old.id RETURNING * INTO job;
    END IF;
    PERFORM duetime.record_edit(old, job, actor, at);
END $$;

-- Stores a share of a bulk update, for tasks that are locked: [{"id", "envelope", "lane"}]. A task
-- with no envelope there keeps its own, and a null queue or priority leaves that alone.
CREATE FUNCTION duetime.edit_tasks(edits jsonb, new_queue text, new_priority integer, actor text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    at     timestamptz := duetime.clock();
    edited record;
BEGIN
    FOR edited IN WITH given AS (
        SELECT e.envelope, e.lane, old.* FROM jsonb_to_recordset(edits) AS e (id bigint, envelope text, lane text),
        LATERAL (SELECT ctid AS version, j AS job FROM duetime.river_job j WHERE id = e.id OFFSET 0) AS old
    ), changed AS (
        UPDATE duetime.river_job j SET
            queue = coalesce(new_queue, j.queue), priority = coalesce(new_priority, j.priority),
            envelope = coalesce(g.envelope, j.envelope), lane = coalesce(g.lane, j.lane),
            args = CASE WHEN g.lane <> j.lane THEN j.args || jsonb_build_object('lane', g.lane) ELSE j.args END,
            size = j.size + coalesce(octet_length(g.envelope) - octet_length(j.envelope), 0),
            metadata = duetime.modified(j.metadata, actor, at),
            scheduled_at = j.scheduled_at -- which tells the alarms
        FROM given g WHERE j.ctid = g.version
        RETURNING g.job AS old, j AS new)
    SELECT * FROM changed LOOP
        PERFORM duetime.record_edit(edited.old, edited.new, actor, at);
    END LOOP;
END $$;
