-- Queues that are made and deleted at run time. Each heartbeat tells its node of them.

-- Returns whether the queue is new. From now on it is worked by every node that is not given its queues by name.
CREATE FUNCTION duetime.make_queue(queue_name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO duetime.made_queue (name) VALUES (queue_name) ON CONFLICT (name) DO UPDATE SET deleted = false;
    INSERT INTO duetime.river_queue (name) VALUES (queue_name) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

CREATE FUNCTION duetime.has_tasks(queue_name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM duetime.executor_queues() AS pair, unnest('{scheduled,retryable,available,pending,running}'::duetime.river_job_state[]) AS unfinished,
        LATERAL (SELECT FROM duetime.river_job WHERE kind = pair.kind AND queue = pair.queue AND state = unfinished
                 ORDER BY kind, queue, state, scheduled_at LIMIT 1) AS j
        WHERE pair.queue = queue_name);
END $$;

-- Deletes a queue, or returns why not: "unknown", "executor", "named" by a living node, or "tasks".
CREATE FUNCTION duetime.delete_queue(queue_name text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM duetime.river_queue WHERE name = queue_name) THEN
        RETURN 'unknown';
    ELSIF EXISTS (SELECT FROM duetime.executors() WHERE name = queue_name) THEN
        RETURN 'executor';
    ELSIF EXISTS (SELECT FROM duetime.node, jsonb_array_elements(queues) AS worked
                  WHERE died_at IS NULL AND expires_at > now() AND worked ->> 'name' = queue_name AND NOT worked ? 'made') THEN
        RETURN 'named';
    ELSIF duetime.has_tasks(queue_name) THEN
        RETURN 'tasks';
    END IF;
    INSERT INTO duetime.made_queue VALUES (queue_name, true) ON CONFLICT (name) DO UPDATE SET deleted = true;
    DELETE FROM duetime.river_queue WHERE name = queue_name;
    RETURN NULL;
END $$;

-- Makes a deleted queue again if it has tasks. Scheduling takes no lock on a queue, so
-- a task can commit after the delete; and a failed one can be run again, or a schedule fire.
CREATE FUNCTION duetime.restore_queues() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    PERFORM duetime.make_queue(name), duetime.record_audit(NULL, 'created', 'queue:' || name) FROM (
        SELECT name FROM duetime.made_queue q
        WHERE deleted AND NOT EXISTS (SELECT FROM duetime.river_queue WHERE name = q.name) OFFSET 0) AS gone
    WHERE duetime.has_tasks(name);
END $$;
