-- Signatures that a release calls, or that users' objects may depend on. Each
-- stays beside its successor, so that nodes of that release keep working.

-- Views and functions that were made on the first duetime.schedule are bound to this one.
CREATE FUNCTION duetime.schedule_015(key text, run_at timestamptz, url text DEFAULT NULL, executor text DEFAULT NULL,
    payload anycompatible DEFAULT NULL::text, group_name text DEFAULT NULL, queue text DEFAULT NULL,
    priority integer DEFAULT NULL, on_conflict text DEFAULT NULL, max_attempts integer DEFAULT NULL,
    OUT id bigint, OUT created boolean, OUT state text, OUT due_at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT s.id, s.created, s.state, s.due_at INTO id, created, state, due_at
    FROM duetime.schedule(key, run_at, url, executor, payload, group_name, queue, priority, on_conflict, max_attempts) AS s;
END $$;
REVOKE ALL ON FUNCTION duetime.schedule_015 FROM PUBLIC;

-- These two start at the beginning, for nodes that do not remember where they last found work.
CREATE FUNCTION duetime.prune_tasks(retain interval, retain_failed interval, max_rows integer) RETURNS integer
LANGUAGE sql RETURN duetime.prune_expired(retain, retain_failed, max_rows, '-infinity');

CREATE FUNCTION duetime.release_dependants(max_rows integer) RETURNS integer
LANGUAGE sql RETURN duetime.release_settled(max_rows, '-infinity');

-- A node of format 015 fills its defaults in, so those are taken for periods that it has not set.
CREATE FUNCTION duetime.prune(retain interval, retain_failed interval, most integer) RETURNS integer
LANGUAGE sql RETURN duetime.prune_tasks(
    nullif(retain, interval '7 days'), nullif(retain_failed, greatest(retain, interval '30 days')), most);

-- Counts the tasks of a queue that are due by a time.
CREATE FUNCTION duetime.count_queued(name text, until timestamptz, max_count integer) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT count(*) FROM (SELECT FROM generate_series(1, 4) AS p, LATERAL (
        SELECT FROM duetime.river_job WHERE state IN ('available', 'scheduled', 'retryable') AND queue = name
        AND priority = p AND scheduled_at <= until ORDER BY scheduled_at) AS j LIMIT max_count) AS queued);
END $$;

CREATE FUNCTION duetime.suspect(lost smallint) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN duetime.poison(lost);

-- A node of format 015 keeps no bookmark, and knows only its tasks' own lanes.
CREATE FUNCTION duetime.claim(node_id text, queue_name text, executors text[], max_tasks integer,
    lane_limit integer, busy_lanes jsonb, full_lanes text[], known_since timestamptz, take_poison boolean)
RETURNS TABLE (job duetime.river_job, at timestamptz, since timestamptz, next_due timestamptz, more boolean, passed boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unlimited constant integer := 2147483647;
    room      jsonb := (SELECT jsonb_object_agg(key, lane_limit - value::integer) FROM jsonb_each(nullif(busy_lanes, 'null')));
    chosen    record := duetime.choose_tasks(node_id, queue_name, executors, max_tasks, ARRAY[lane_limit, unlimited, unlimited, unlimited],
                                             room, full_lanes, take_poison, duetime.sight(), duetime.places_from(known_since));
BEGIN
    RETURN QUERY SELECT j, NULL::timestamptz, NULL::timestamptz, NULL::timestamptz, NULL::boolean, NULL::boolean
    FROM duetime.start_tasks(chosen.versions, node_id, chosen.at) AS j;
    RETURN QUERY SELECT NULL::duetime.river_job, chosen.at, CASE
        WHEN chosen.refused OR chosen.more OR chosen.passed THEN (SELECT greatest(min(due_at), known_since) FROM unnest(chosen.places))
        ELSE coalesce(chosen.next_due, chosen.at + interval '3 seconds') END,
        chosen.next_due, chosen.more, chosen.passed;
END $$;

CREATE FUNCTION duetime.renew_lease(given jsonb, OUT alive boolean, OUT running jsonb, OUT rescue boolean, OUT dependants boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    SELECT beat.alive, beat.last_death IS NOT NULL OR EXISTS (SELECT FROM duetime.river_job WHERE state = 'running')
    INTO alive, rescue FROM duetime.heartbeat(given) AS beat;
    SELECT coalesce(jsonb_agg(jsonb_build_object('id', id, 'started_at', duetime.instant(attempted_at), 'stop', metadata ? 'cancel_attempted_at')), '[]')
    INTO running FROM duetime.held_by_nodes() WHERE attempted_by[1] = given ->> 'id';
    dependants := EXISTS (SELECT FROM duetime.parent_end) OR EXISTS (SELECT FROM duetime.dependency WHERE parent_state IS NOT NULL);
END $$;

CREATE FUNCTION duetime.run_task(task_key text, actor text)
RETURNS TABLE (verdict text, job duetime.river_job)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    locked bigint := (duetime.lock_task(task_key)).id;
BEGIN
    verdict := CASE duetime.run_tasks(ARRAY[locked], actor) WHEN 1 THEN 'changed' ELSE 'refused' END;
    RETURN QUERY SELECT verdict, j FROM duetime.river_job j WHERE id = locked;
END $$;

-- For migrations: gives a function that has taken another's name the same owner and grants.
CREATE FUNCTION duetime.copy_rights(retired regproc, successor regproc) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    EXECUTE format('ALTER FUNCTION %s OWNER TO %s', successor, (SELECT proowner::regrole FROM pg_proc WHERE oid = retired));
    FOR statement IN
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s %s', successor, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner))) WHERE oid = retired
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
