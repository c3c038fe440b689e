-- Runs on xxl-job's executors. Package internal/server/xxljob/admin calls these.
--
-- A run is a detached attempt with a row in xxl_job_run. An executor has one thread
-- for each jobId, and a kill, or another handler under that id, ends all that the
-- thread has. Two rules keep that from ending an innocent run:
--
--   1. A jobId has one run at an address. The next waits here, not in the executor's queue.
--   2. Only the node that holds a run's row calls the executor about it, or deletes the row.
--      A callback just leaves its outcome there, so a kill is never on its way to a freed id.
--
-- The node that starts a run holds it first. After that any node may take it for one look.

-- Orders the starts and the ends of one job's runs, so that no waiting task misses its turn.
CREATE FUNCTION duetime.xxl_job_lock(job text) RETURNS void
LANGUAGE sql VOLATILE RETURN pg_advisory_xact_lock(1685415285, hashtext(job));

-- Whether an address may be given runs: it is listed, or has registered lately. An executor repeats that every 30 s.
CREATE FUNCTION duetime.xxl_job_fresh(listed boolean, heard_at timestamptz) RETURNS boolean
LANGUAGE sql VOLATILE RETURN listed OR heard_at > duetime.clock() - interval '90 seconds';

-- Counts an app's usable addresses, for a schedule that has a shard for each. If any are listed, only those count.
CREATE FUNCTION duetime.xxl_job_instances(app_name text) RETURNS bigint
LANGUAGE sql VOLATILE RETURN coalesce((
    SELECT count(*) FILTER (WHERE duetime.xxl_job_fresh(listed, heard_at) AND refusal IS NULL)
    FROM duetime.xxl_job_address WHERE app = app_name COLLATE "C" GROUP BY listed ORDER BY listed DESC LIMIT 1), 0);

-- Chooses an address by where a job's runs have gone, and records the choice.
CREATE FUNCTION duetime.xxl_job_choose(job_name text, addresses text[], route text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    today  timestamptz := date_trunc('day', duetime.clock(), 'UTC');
    last   text;
    chosen record;
BEGIN
    SET LOCAL synchronous_commit = off; -- A choice that a crash loses is only made again.
    PERFORM duetime.xxl_job_lock(job_name);
    SELECT address INTO last FROM duetime.xxl_job_use WHERE job = job_name ORDER BY used_at DESC LIMIT 1;
    SELECT * INTO chosen FROM (
        SELECT given.address, n, used_at, CASE WHEN used_at >= today THEN uses ELSE 0 END AS uses
        FROM unnest(addresses) WITH ORDINALITY AS given (address, n)
        LEFT JOIN duetime.xxl_job_use u ON u.job = job_name AND u.address = given.address) AS a
    ORDER BY CASE WHEN last IS NULL THEN random() END, -- or every job would begin at the same address
             CASE route WHEN 'ROUND' THEN n + cardinality(addresses) * (address COLLATE "C" <= last)::integer
                        WHEN 'LEAST_FREQUENTLY_USED' THEN uses END,
             used_at NULLS FIRST, n
    LIMIT 1;
    DELETE FROM duetime.xxl_job_use WHERE job = job_name AND address <> ALL (addresses);
    INSERT INTO duetime.xxl_job_use VALUES (job_name, chosen.address, duetime.clock(), chosen.uses + 1)
    ON CONFLICT (job, address) DO UPDATE SET used_at = excluded.used_at, uses = excluded.uses;
    RETURN chosen.address;
END $$;

-- Ends an attempt, or detaches it, unless a caller has its task locked or it is over.
CREATE FUNCTION duetime.xxl_job_finish(task bigint, attempt_start timestamptz, outcome jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT count(task_state) > 0 FROM duetime.finish(jsonb_build_array(
        outcome || jsonb_build_object('id', task, 'started_at', duetime.instant(attempt_start)))));
END $$;

-- Makes an attempt a run at an address, under the first free one of its job's ids. That
-- comes before the executor is called, so that no callback can come too early. The verdict is
--
--   started    the attempt is detached, and the caller holds the run
--   busy       no id is free, and when_busy is BUSYOVER
--   discarded  an earlier run of the same part has the id, and when_busy is DISCARD_LATER
--   waiting    no id is free, so the attempt has ended unused; COVER_EARLY has cancelled that earlier run
--   locked     a caller has the task locked, or the attempt is over
CREATE FUNCTION duetime.xxl_job_start(task bigint, attempt_start timestamptz, app_name text, job_name text, part_name text,
    slots integer, when_busy text, target text, hold interval, OUT verdict text, OUT run duetime.xxl_job_run)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    free    record;
    earlier duetime.xxl_job_run;
    -- It is woken in its turn. This is in case the task before it never starts, or is one that it should cover.
    again   timestamptz := duetime.clock() + CASE when_busy WHEN 'COVER_EARLY' THEN interval '1 second' ELSE interval '30 seconds' END;
BEGIN
    PERFORM duetime.xxl_job_lock(job_name);
    SELECT n, s.job_id INTO free FROM generate_series(1, slots) AS n
    LEFT JOIN LATERAL (SELECT job_id FROM duetime.xxl_job_slot WHERE job = job_name AND slot = n OFFSET 0) AS s ON true
    WHERE NOT EXISTS (SELECT FROM duetime.xxl_job_run WHERE job_id = s.job_id AND address = target OFFSET 0) LIMIT 1;

    verdict := 'locked';
    IF FOUND THEN
        -- Its time to report by never comes: the rescuer cannot tell a slow run from one whose callback waits for duetime.
        IF duetime.xxl_job_finish(task, attempt_start, jsonb_build_object('outcome', 'detached', 'wait_us', 100 * 365 * 86400e6)) THEN
            IF free.job_id IS NULL THEN
                INSERT INTO duetime.xxl_job_slot (job, slot) VALUES (job_name, free.n) RETURNING job_id INTO free.job_id;
            END IF;
            INSERT INTO duetime.xxl_job_run (task_id, started_at, app, job, part, job_id, address, look_at, suspected_since)
            VALUES (task, attempt_start, app_name, job_name, part_name, free.job_id, target, clock_timestamp() + hold, attempt_start)
            RETURNING * INTO run;
            verdict := 'started';
        END IF;
        RETURN;
    ELSIF when_busy = 'BUSYOVER' THEN
        verdict := 'busy';
        RETURN;
    END IF;

    SELECT r.* INTO earlier FROM duetime.xxl_job_slot s JOIN duetime.xxl_job_run r ON r.job_id = s.job_id AND r.address = target
    WHERE s.job = job_name AND s.slot = 1 AND r.part = part_name AND r.task_id <> task AND r.code IS NULL;
    IF FOUND AND when_busy = 'DISCARD_LATER' THEN
        verdict := 'discarded';
        RETURN;
    ELSIF FOUND AND when_busy = 'COVER_EARLY' AND earlier.task_id < task THEN
        PERFORM duetime.cancel_tasks(ARRAY(
            SELECT id FROM duetime.river_job
            WHERE id = earlier.task_id AND duetime.owns(state, attempted_at, earlier.started_at) AND NOT metadata ? 'cancel_attempted_at'
            FOR NO KEY UPDATE SKIP LOCKED), 'xxl-job');
    END IF;
    IF duetime.xxl_job_finish(task, attempt_start, jsonb_build_object('outcome', 'unready', 'until', duetime.instant(again),
                                                                      'error', format('waiting: an earlier run has yet to end on %s', target))) THEN
        INSERT INTO duetime.xxl_job_wait VALUES (job_name, task, again) ON CONFLICT (job, task_id) DO UPDATE SET until = again;
        verdict := 'waiting';
    END IF;
END $$;

-- Deletes a run that the caller holds, which frees its jobId, and wakes the oldest task that waits for one.
CREATE FUNCTION duetime.xxl_job_release(run_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    job_name text := (SELECT job FROM duetime.xxl_job_run WHERE log_id = run_id);
    waiter   duetime.xxl_job_wait;
BEGIN
    PERFORM duetime.xxl_job_lock(job_name);
    DELETE FROM duetime.xxl_job_run WHERE log_id = run_id;
    LOOP
        DELETE FROM duetime.xxl_job_wait
        WHERE job = job_name AND task_id = (SELECT min(task_id) FROM duetime.xxl_job_wait WHERE job = job_name) RETURNING * INTO waiter;
        EXIT WHEN NOT FOUND;
        -- A task that has since been moved keeps its new time.
        UPDATE duetime.river_job SET scheduled_at = least(scheduled_at, duetime.clock()) WHERE id = (
            SELECT id FROM duetime.river_job
            WHERE id = waiter.task_id AND (state = 'scheduled' AND scheduled_at = waiter.until) IS TRUE FOR NO KEY UPDATE SKIP LOCKED);
        EXIT WHEN FOUND;
    END LOOP;
END $$;

-- Undoes a start that the executor has not taken on. The attempt is its node's again, so it is rescued if that dies now.
CREATE FUNCTION duetime.xxl_job_withdraw(run_id bigint, held_until timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    run duetime.xxl_job_run;
BEGIN
    SELECT * INTO run FROM duetime.xxl_job_run WHERE log_id = run_id AND (held AND look_at = held_until) IS TRUE FOR UPDATE;
    IF FOUND THEN
        UPDATE duetime.river_job SET report_by = NULL, report_within = NULL WHERE id = run.task_id AND duetime.owns(state, attempted_at, run.started_at);
        PERFORM duetime.xxl_job_release(run_id);
    END IF;
END $$;

-- Takes up to max_runs runs that are to be looked at, and holds them. A run is
-- unwanted if its task has been cancelled, or if its attempt no longer owns the task.
-- Lengths of time are in nanoseconds, since pgx cannot read every IntervalStyle.
CREATE FUNCTION duetime.xxl_job_take(max_runs integer, hold interval)
RETURNS TABLE (log_id bigint, job_id integer, app text, address text, held_until timestamptz, delivered boolean, next_line integer,
               suspicion text, suspected_for bigint, code integer, message text,
               task_id bigint, started_at timestamptz, age bigint, key text, attempt integer, timeout bigint, unwanted boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    real_time timestamptz := clock_timestamp();
    at        timestamptz := duetime.clock();
BEGIN
    SET LOCAL synchronous_commit = off; -- A look that a crash loses is made again.
    RETURN QUERY
    WITH taken AS (
        UPDATE duetime.xxl_job_run SET held = true, look_at = real_time + hold,
            -- While no node was looking, none was taking callbacks either. That time does not count against the run.
            suspected_since = CASE WHEN look_at < real_time - hold THEN at ELSE suspected_since END
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM duetime.xxl_job_run WHERE look_at <= real_time ORDER BY look_at LIMIT max_runs FOR UPDATE SKIP LOCKED))
        RETURNING *)
    SELECT log_id, job_id, app, address COLLATE "default", look_at, delivered, next_line, suspicion,
           (extract(epoch FROM at - suspected_since) * 1e9)::bigint, code, message,
           task_id, started_at, (extract(epoch FROM at - started_at) * 1e9)::bigint, coalesce(j.key, '') COLLATE "default", coalesce(j.attempt, 0)::integer,
           coalesce((j.metadata -> 'timeout_us')::bigint * 1000, 0), (j.metadata ? 'cancel_attempted_at') IS NOT FALSE
    FROM taken LEFT JOIN LATERAL (
        SELECT key, attempt, metadata FROM duetime.river_job WHERE id = task_id AND duetime.owns(state, attempted_at, started_at) OFFSET 0) AS j ON true;
END $$;

-- Lets go of a run, with what the holder has found, and returns whether that still held it.
-- found_out is {"delivered", "next_line", "suspicion", "code"}, and its code is the one that the holder knew of.
-- An outcome ends the run, unless a callback has come meanwhile: then the next look is at once.
CREATE FUNCTION duetime.xxl_job_put_back(run_id bigint, held_until timestamptz, found_out jsonb, wait interval, outcome jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    known_code integer := found_out ->> 'code';
    run        duetime.xxl_job_run;
BEGIN
    UPDATE duetime.xxl_job_run SET held = false, delivered = (found_out -> 'delivered')::boolean, next_line = (found_out -> 'next_line')::integer,
        suspicion = found_out ->> 'suspicion', suspected_since = CASE suspicion WHEN found_out ->> 'suspicion' THEN suspected_since ELSE duetime.clock() END,
        look_at = clock_timestamp() + CASE WHEN code IS DISTINCT FROM known_code THEN interval '0' ELSE wait END
    WHERE log_id = run_id AND (held AND look_at = held_until) IS TRUE RETURNING * INTO run;
    IF NOT FOUND THEN
        RETURN false;
    ELSIF outcome IS NULL OR run.code IS DISTINCT FROM known_code THEN
        SET LOCAL synchronous_commit = off;
        PERFORM duetime.notify('duetime.duty', 'xxl-job runs') WHERE run.code IS DISTINCT FROM known_code;
    ELSIF duetime.xxl_job_finish(run.task_id, run.started_at, outcome) OR duetime.lease_of(run.task_id, run.started_at) IS NULL THEN
        PERFORM duetime.xxl_job_release(run_id);
    END IF;
    RETURN true;
END $$;
