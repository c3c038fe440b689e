-- What is stored of a limit or an endpoint, in a way that dead rows do not slow. gates.sql has the whole picture.
--
-- Its parked tasks stand in lines: one for each queue, executor, endpoint and
-- priority, so that tasks which nobody takes hold up no others. Each task that
-- starts leaves a dead entry at the front of its line, which an old snapshot keeps.
-- So the gate remembers a place in each line, and is read from there. Whoever parks
-- a task tells it where: a claim at once, and a caller through its wakeup.
--
-- The gate's own row changes at every claim. It is therefore never updated, but
-- replaced by one with the next number, which is found from the end of the index.

-- The newest row of a gate. It is folded into its callers.
CREATE FUNCTION duetime.stored_gate(gate_name text) RETURNS SETOF duetime.gate
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT name, number, holders, lines, started_at, wakeup_at FROM duetime.gate WHERE name = gate_name COLLATE "C" ORDER BY number DESC LIMIT 1;
END;

-- The caller holds the gate's lock. Above read committed this fails if another has saved the gate
-- since the snapshot, so no stale view lets too many start: either the old row has been
-- deleted, or there was none and the row of number 0, which stays, has been added.
CREATE FUNCTION duetime.save_gate(g duetime.gate_state) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    IF g.number IS NULL THEN
        INSERT INTO duetime.gate (name, number, started_at) VALUES (g.name, 0, duetime.clock());
    ELSE
        DELETE FROM duetime.gate WHERE name = g.name COLLATE "C" AND number = g.number;
    END IF;
    INSERT INTO duetime.gate VALUES (g.name, coalesce(g.number, 0) + 1, g.holders, g.lines, g.started_at, g.wakeup_at);
END $$;

-- Keeps the first place of each line.
CREATE FUNCTION duetime.tidy_lines(lines duetime.line[]) RETURNS duetime.line[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = on AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT ON (queue, kind, endpoint, priority) l::duetime.line FROM unnest(lines) AS l
                 ORDER BY queue, kind, endpoint, priority, due_at, id);
END $$;

-- The tasks of a line, parked or awake, from its place on. Sorted by due and id, they are read from task_in_line.
CREATE FUNCTION duetime.in_line(gate_name text, line duetime.line) RETURNS TABLE (due timestamptz, id bigint, parked boolean, written_by xid8)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT j.scheduled_at, j.id, j.state = 'pending', j.written_by FROM duetime.river_job j
    WHERE j.gate = gate_name COLLATE "C" AND j.finalized_at IS NULL
      AND j.queue = (line).queue AND j.kind = (line).kind AND j.endpoint = (line).endpoint COLLATE "C" AND j.priority = (line).priority
      AND (j.scheduled_at, j.id) >= ((line).due_at, (line).id);
END;

-- It is a function of its own so that it can be denied a sort.
CREATE FUNCTION duetime.first_in_line(gate_name text, line duetime.line, max_tasks integer) RETURNS TABLE (due timestamptz, id bigint, parked boolean)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT l.due, l.id, l.parked FROM duetime.in_line(gate_name, line) AS l ORDER BY l.due, l.id LIMIT max_tasks;
END $$;

-- Reads so many tasks at the front of each line, where one that is awake keeps its place until it starts.
-- Returns those that are parked, the most urgent first, and the lines that are not empty, at their new places.
CREATE FUNCTION duetime.read_lines(gate_name text, INOUT lines duetime.line[], max_tasks integer, at timestamptz, OUT parked bigint[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = on AS $$
BEGIN
    SELECT coalesce(array_agg((l.queue, l.kind, l.endpoint, l.priority, t.due, t.id)::duetime.line) FILTER (WHERE t.n = 1), '{}'),
           coalesce(array_agg(t.id ORDER BY t.due > at, l.priority, t.due, t.id) FILTER (WHERE t.is_parked), '{}')
    INTO lines, parked
    FROM unnest(lines) AS l, duetime.first_in_line(gate_name, l::duetime.line, max_tasks) WITH ORDINALITY AS t (due, id, is_parked, n);
END $$;

-- Forgets up to max_rows gates that have not been in use since an instant, and as many settings of
-- limits that have no gate. It counts the rows that it has looked at.
CREATE FUNCTION duetime.forget_gates(before timestamptz, at timestamptz, max_rows integer) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    names     text[] := ARRAY(SELECT name FROM duetime.gate WHERE number = 0 AND started_at < before AND duetime.lock_gate(name)
                              ORDER BY started_at LIMIT least(max_rows, duetime.gate_step()));
    gate_name text;
    g         duetime.gate_state;
    old       tid[];
BEGIN
    FOREACH gate_name IN ARRAY names LOOP
        g := duetime.read_gate(gate_name, at);
        IF g.started_at >= before OR cardinality(g.holders) + cardinality((duetime.read_lines(g.name, g.lines, 1, at)).lines) > 0 THEN
            UPDATE duetime.gate SET started_at = at WHERE name = gate_name COLLATE "C" AND number = 0;
        ELSE
            DELETE FROM duetime.gate WHERE name = gate_name COLLATE "C";
        END IF;
    END LOOP;
    IF cardinality(names) = duetime.gate_step() THEN
        RETURN max_rows; -- There are more.
    END IF;

    old := ARRAY(SELECT ctid FROM duetime.limit_setting WHERE noted_at < before ORDER BY noted_at LIMIT max_rows FOR UPDATE SKIP LOCKED);
    UPDATE duetime.limit_setting f SET noted_at = at
    WHERE ctid = ANY (old) AND NOT EXISTS (SELECT FROM duetime.limit_setting WHERE gate = f.gate AND number > f.number OFFSET 0)
      AND EXISTS (SELECT FROM duetime.gate WHERE name = f.gate AND number = 0 OFFSET 0);
    DELETE FROM duetime.limit_setting WHERE ctid = ANY (old);
    RETURN greatest(cardinality(names), cardinality(old));
END $$;
