-- Deleting finished tasks and old history, and what belongs to them.

-- For how long tasks of each final state are kept.
--
-- A null period is one that the node has not set. It stands for the default, 7
-- days or for failed tasks 30, or for the longest that any node has ever set if
-- that is longer. So a program that merely links the library cannot delete the
-- history that the operator meant to keep, even while the other nodes are down.
CREATE FUNCTION duetime.retention_periods(retain interval, retain_failed interval)
RETURNS TABLE (state duetime.river_job_state, period interval)
LANGUAGE sql STABLE ROWS 3 SET search_path = pg_catalog, pg_temp AS $$
    -- In seconds, since a day's length depends on the session's time zone.
    SELECT final, make_interval(secs => date_part('epoch', CASE final
        WHEN 'discarded' THEN coalesce(retain_failed, greatest(longest.failed, longest.finished, retain, 30 * interval '24 hours'))
        ELSE coalesce(retain, greatest(longest.finished, 7 * interval '24 hours')) END))
    FROM unnest('{completed,cancelled,discarded}'::duetime.river_job_state[]) AS final LEFT JOIN duetime.retention AS longest ON true
$$;

-- The audit trail is kept for as long as failed tasks are. An idle limit is kept a day longer, which is the slowest rate's spacing.
CREATE FUNCTION duetime.record_period(retain interval, retain_failed interval) RETURNS interval
LANGUAGE sql STABLE RETURN (SELECT period FROM duetime.retention_periods(retain, retain_failed) WHERE state = 'discarded');

-- When the first task expired that did so at since or later. If there is none,
-- first is the present if prune_expired has other work, and else null.
CREATE FUNCTION duetime.first_expired(retain interval, retain_failed interval, since timestamptz, OUT at timestamptz, OUT first timestamptz)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    at := duetime.clock();
    SELECT min(old.finalized_at + kept.period) INTO first FROM duetime.retention_periods(retain, retain_failed) AS kept,
    LATERAL (SELECT finalized_at FROM duetime.river_job
             WHERE state = kept.state AND finalized_at >= since - kept.period AND finalized_at < at - kept.period
             ORDER BY finalized_at LIMIT 1) AS old;
    IF first IS NULL AND (EXISTS (SELECT FROM duetime.retention WHERE retain > finished OR retain_failed > failed)
                       OR EXISTS (SELECT FROM duetime.node WHERE died_at < now() - interval '1 hour')
                       OR least((SELECT min(a.at) FROM duetime.audit a), interval '24 hours' + least(
                                (SELECT min(noted_at) FROM duetime.limit_setting), (SELECT min(started_at) FROM duetime.gate WHERE number = 0)))
                          < at - duetime.record_period(retain, retain_failed)) THEN
        first := at;
    END IF;
END $$;

-- Deletes up to max_rows tasks of each final state that expired at since or later.
-- It also records the node's periods, and forgets old records, and nodes that died an hour ago.
CREATE FUNCTION duetime.prune_expired(retain interval, retain_failed interval, max_rows integer, since timestamptz)
RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    at      timestamptz := duetime.clock();
    before  timestamptz := at - duetime.record_period(retain, retain_failed);
    deleted integer;
    entries integer;
BEGIN
    UPDATE duetime.retention SET finished = greatest(finished, retain), failed = greatest(failed, retain_failed)
    WHERE retain > finished OR retain_failed > failed;
    DELETE FROM duetime.node WHERE died_at < now() - interval '1 hour';
    DELETE FROM duetime.river_job WHERE id = ANY (ARRAY(
        SELECT old.id FROM duetime.retention_periods(retain, retain_failed) AS kept,
        LATERAL (SELECT id FROM duetime.river_job
                 WHERE state = kept.state AND finalized_at >= since - kept.period AND finalized_at < at - kept.period
                 ORDER BY finalized_at LIMIT max_rows FOR UPDATE SKIP LOCKED) AS old));
    GET DIAGNOSTICS deleted = ROW_COUNT;
    DELETE FROM duetime.audit WHERE number = ANY (ARRAY(
        SELECT a.number FROM duetime.audit a WHERE a.at < before ORDER BY a.at LIMIT max_rows FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS entries = ROW_COUNT;
    RETURN greatest(deleted, entries, duetime.forget_gates(before - interval '24 hours', at, max_rows));
END $$;

-- Deletes what belongs to deleted tasks. A foreign key would do so too, but its check would lock the task.
CREATE FUNCTION duetime.forget_tasks() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT id FROM deleted);
BEGIN
    DELETE FROM duetime.attempt WHERE task_id = ANY (ids);
    DELETE FROM duetime.dependency WHERE child_id = ANY (ids);
    DELETE FROM duetime.task_change WHERE task_id = ANY (ids);
    DELETE FROM duetime.task_log WHERE task_id = ANY (ids);
    DELETE FROM duetime.task_log_line WHERE task_id = ANY (ids);
    RETURN NULL;
END $$;

CREATE TRIGGER forget AFTER DELETE ON duetime.river_job
    REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION duetime.forget_tasks();

-- Keeps the newest 500 attempts of each task, which is as many as can be read. A
-- task that is put off again and again would otherwise gather them without end.
-- An attempt stays until the statistics have counted it, unless they are an hour
-- behind: deleting it sooner would make the outcome wait for their lock.
CREATE FUNCTION duetime.trim_history(tasks bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    counted timestamptz := greatest(coalesce((SELECT until FROM duetime.stats_cursor), 'infinity'), duetime.clock() - interval '1 hour');
    surplus tid[];
BEGIN
    surplus := ARRAY(
        SELECT old.ctid FROM unnest(tasks) AS task,
        LATERAL (SELECT started_at FROM duetime.attempt WHERE task_id = task ORDER BY started_at DESC OFFSET 500 LIMIT 1) AS edge,
        LATERAL (SELECT ctid FROM duetime.attempt WHERE task_id = task AND started_at <= edge.started_at AND (finished_at <= counted) IS TRUE
                 ORDER BY started_at DESC LIMIT 1000 FOR UPDATE SKIP LOCKED) AS old
        LIMIT 5000);
    IF cardinality(surplus) > 0 THEN
        DELETE FROM duetime.attempt WHERE ctid = ANY (surplus);
    END IF;
END $$;
