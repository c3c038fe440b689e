-- How a key finds its task.

-- The task that a key addresses: the one that holds it, else its newest.
CREATE FUNCTION duetime.task_id(task_key text) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    RETURN coalesce(
        (SELECT id FROM duetime.river_job
         WHERE unique_key = sha256(convert_to(task_key, 'UTF8'))
           AND unique_states IS NOT NULL AND duetime.river_job_state_in_bitmask(unique_states, state)),
        (SELECT id FROM duetime.river_job WHERE key = task_key ORDER BY key DESC, id DESC LIMIT 1));
END $$;

CREATE FUNCTION duetime.task(task_key text) RETURNS SETOF duetime.river_job
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT * FROM duetime.river_job WHERE id = (SELECT duetime.task_id(task_key));
END $$;

-- Locks the task that a key addresses, and returns it, or a row of nulls.
-- While the lock is held no node can claim or finish the task, which is what
-- makes a cancel or a move win its race.
CREATE FUNCTION duetime.lock_task(task_key text) RETURNS duetime.river_job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job    duetime.river_job;
    wanted bigint;
BEGIN
    LOOP
        wanted := duetime.task_id(task_key);
        -- The key may have passed to another task while this waited for the lock.
        IF wanted IS NOT DISTINCT FROM job.id THEN
            RETURN job;
        END IF;
        SELECT * INTO job FROM duetime.river_job WHERE id = wanted FOR NO KEY UPDATE;
    END LOOP;
END $$;

-- A key, if it addresses the task with an id, which is then locked; otherwise null. With no id it is the key.
CREATE FUNCTION duetime.key_if(task_key text, task bigint) RETURNS text
LANGUAGE sql VOLATILE RETURN CASE WHEN task IS NULL THEN task_key WHEN (duetime.lock_task(task_key)).id = task THEN task_key END;
