-- Order and limits for the whole cluster. A task passes up to three gates, in this order:
--
--   serial NAME    lets one task through, the earliest, and no other until that has ended
--   limit KEY      lets so many run at once, and so many start in a second
--   endpoint NAME  the same, and none while it is paused
--
-- To its gates, a pending task is in one of two states:
--
--   parked  Its state is River's "pending", so no claim sees it, and its column
--           gate says where it waits. A backlog therefore costs other tasks nothing.
--   awake   It is in task_due like any other. That promises it nothing.
--
-- Two rules make this right, and each stands alone.
--
-- Only a claim lets a task through (parking.sql). It holds the gate's lock, judges
-- by the tasks as they are, and parks those that it refuses. So waking a task
-- needlessly is harmless, and a crash can leave no count wrong.
--
-- Whatever may open a gate leaves a call for it, in the same transaction
-- (waking.sql). The next claim of the queue answers it under the same lock, and
-- wakes as many tasks as there is room for. So no wake is lost: either the claim that
-- parks a task sees that the one before has ended, or the answer to that end sees the task parked.
--
-- For example, let a, b and c be added to one serial, all due:
--
--   add     a is awake. b and c have a task before them, and are stored parked.
--   claim   a is first in its serial, starts, and has the turn through its retries.
--   finish  a ends, and leaves a call.
--   claim   The call wakes b, which starts in the same statement.
--
-- Callers take no gate's lock, and nobody waits for one.

CREATE FUNCTION duetime.gates_of(metadata jsonb, endpoint text) RETURNS text[]
LANGUAGE sql IMMUTABLE RETURN array_remove(
    ARRAY['serial ' || (metadata ->> 'serial'), 'limit ' || (metadata -> 'limit' ->> 'key'), 'endpoint ' || nullif(endpoint, '')], NULL);

-- The name of a gate's serial, or null if it is of another sort.
CREATE FUNCTION duetime.serial_of(gate text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN CASE WHEN starts_with(gate, 'serial ') THEN substr(gate, 8) END;

-- The most gates that one step locks, and the most tasks of a line that it wakes.
-- Each lock takes a place in PostgreSQL's lock table, which by default has some 7,000.
CREATE FUNCTION duetime.gate_step() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 250;

-- Locks a gate until the transaction ends, unless another has it. The first key is "duet" in ASCII.
CREATE FUNCTION duetime.lock_gate(gate text) RETURNS boolean
LANGUAGE sql VOLATILE RETURN pg_try_advisory_xact_lock(1685415284, hashtext(gate));

-- The unfinished tasks of a serial. Sorted by due and rank, they are read from task_in_serial.
CREATE FUNCTION duetime.in_serial(name text)
RETURNS TABLE (due timestamptz, rank bigint, id bigint, queue text, kind text, parked_at text, written_by xid8)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT CASE WHEN has_turn THEN '-infinity' ELSE scheduled_at END, CASE WHEN has_turn THEN 0 ELSE id END,
           id, queue, kind, CASE WHEN state = 'pending' THEN gate END, written_by
    FROM duetime.river_job WHERE serial = name COLLATE "C" AND finalized_at IS NULL;
END;

-- The lines at a limit or an endpoint, at one probe of task_in_line for each. Tasks that
-- differ in any of these stand apart, so that those which nobody takes hold up no others.
CREATE FUNCTION duetime.lines_at(gate_name text, OUT queue text, OUT kind text, OUT endpoint text, OUT priority smallint) RETURNS SETOF record
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    SELECT j.queue, j.kind, j.endpoint, j.priority INTO queue, kind, endpoint, priority FROM duetime.river_job j
    WHERE j.gate = gate_name COLLATE "C" AND j.finalized_at IS NULL ORDER BY j.queue, j.kind, j.endpoint, j.priority LIMIT 1;
    WHILE FOUND LOOP
        RETURN NEXT;
        -- With priority + 1 and >=, the scan starts past this line. With > it would read through it.
        SELECT j.queue, j.kind, j.endpoint, j.priority INTO queue, kind, endpoint, priority FROM duetime.river_job j
        WHERE j.gate = gate_name COLLATE "C" AND j.finalized_at IS NULL
          AND (j.queue, j.kind, j.endpoint, j.priority) >= (lines_at.queue, lines_at.kind, lines_at.endpoint COLLATE "C", lines_at.priority + 1)
        ORDER BY j.queue, j.kind, j.endpoint, j.priority LIMIT 1;
    END LOOP;
END $$;

-- The tasks of one line, parked or awake. Sorted by due and id, they are read from task_in_line.
CREATE FUNCTION duetime.in_line(gate_name text, queue_name text, executor text, endpoint_name text, rank integer)
RETURNS TABLE (due timestamptz, id bigint, parked boolean, written_by xid8)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT scheduled_at, id, state = 'pending', written_by FROM duetime.river_job
    WHERE gate = gate_name COLLATE "C" AND finalized_at IS NULL
      AND queue = queue_name AND kind = executor AND endpoint = endpoint_name COLLATE "C" AND priority = rank;
END;

-- The figures of a limit or an endpoint: {"concurrency", "rate"}.
CREATE FUNCTION duetime.figures_of(gate_name text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
BEGIN
    IF starts_with(gate_name, 'limit ') THEN
        RETURN (SELECT figures FROM duetime.limit_figures WHERE gate = gate_name COLLATE "C" ORDER BY number DESC LIMIT 1);
    END IF;
    RETURN (SELECT jsonb_build_object('concurrency', CASE WHEN paused THEN 0 ELSE concurrency END, 'rate', rate)
            FROM duetime.endpoint WHERE name = substr(gate_name, 10) COLLATE "C");
END $$;

-- Makes a task's figures its limit's newest, and returns whether that changes earlier ones.
CREATE FUNCTION duetime.note_figures(given jsonb, at timestamptz) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gate_name text := 'limit ' || (given ->> 'key');
    newest    jsonb := duetime.figures_of(gate_name);
BEGIN
    IF newest IS DISTINCT FROM given - 'key' THEN
        INSERT INTO duetime.limit_figures (gate, figures, noted_at) VALUES (gate_name, given - 'key', at);
    END IF;
    RETURN newest <> given - 'key';
END $$;

-- How a gate stands at an instant. Of a serial that is the task which may go next. Of the others it is
--
--   room     how many more may start now
--   holders  those that are running
--   spacing  the time between two starts, if there is a rate, and
--   free_at  when that allows the next
CREATE FUNCTION duetime.read_gate(gate_name text, at timestamptz) RETURNS duetime.gate_state
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    catch_up constant interval := '50 milliseconds';
    g        duetime.gate_state;
    figures  jsonb;
BEGIN
    g.name := gate_name;
    IF duetime.serial_of(gate_name) IS NOT NULL THEN
        SELECT id INTO g.next FROM duetime.in_serial(substr(gate_name, 8)) ORDER BY due, rank LIMIT 1;
        g.room := 1;
        RETURN g;
    END IF;

    figures := duetime.figures_of(gate_name);
    SELECT ARRAY(SELECT id FROM duetime.river_job WHERE id = ANY (holders) AND (state = 'running') IS TRUE), started_at, called_for
    INTO g.holders, g.started_at, g.called_for FROM duetime.gate WHERE name = gate_name COLLATE "C";
    g.holders := coalesce(g.holders, '{}');
    g.room := greatest(coalesce((figures ->> 'concurrency')::integer, 2147483647) - cardinality(g.holders), 0);

    g.spacing := duetime.microseconds(ceil(1e6 / (figures ->> 'rate')::float8));
    IF g.spacing IS NOT NULL THEN
        g.free_at := coalesce(g.started_at + g.spacing, at);
        -- A claim that is a little late is made up for. A longer gap is not, or a burst would follow it.
        IF g.free_at < at - catch_up THEN
            g.free_at := at - greatest(catch_up - g.spacing, '0');
        END IF;
        g.room := least(g.room, greatest(floor(date_part('epoch', at - g.free_at) / date_part('epoch', g.spacing)) + 1, 0));
    END IF;
    RETURN g;
END $$;

-- The caller holds the gate's lock. Above read committed this fails if the row has
-- changed since the snapshot, and so no stale view can let too many start.
CREATE FUNCTION duetime.save_gate(g duetime.gate_state) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO duetime.gate VALUES (g.name, g.holders, g.started_at, g.called_for)
    ON CONFLICT (name) DO UPDATE SET holders = excluded.holders, started_at = excluded.started_at, called_for = excluded.called_for;
END $$;

-- Deletes up to max_rows figures that were noted before an instant, but for the newest of a limit that is in use.
CREATE FUNCTION duetime.forget_figures(before timestamptz, at timestamptz, max_rows integer) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $$
DECLARE
    old tid[] := ARRAY(SELECT ctid FROM duetime.limit_figures WHERE noted_at < before ORDER BY noted_at LIMIT max_rows FOR UPDATE SKIP LOCKED);
BEGIN
    UPDATE duetime.limit_figures f SET noted_at = at
    WHERE ctid = ANY (old) AND NOT EXISTS (SELECT FROM duetime.limit_figures WHERE gate = f.gate AND number > f.number OFFSET 0)
      AND (EXISTS (SELECT FROM duetime.gate WHERE name = f.gate OFFSET 0) OR EXISTS (SELECT FROM duetime.lines_at(f.gate)));
    DELETE FROM duetime.limit_figures WHERE ctid = ANY (old);
    RETURN cardinality(old);
END $$;

-- A task's metadata, with what a node needs to know of its gates and its endpoint.
CREATE FUNCTION duetime.annotated(metadata jsonb, state duetime.river_job_state, gate text, due timestamptz, inherited jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF state = 'pending' AND gate IS NOT NULL THEN
        RETURN metadata || jsonb_build_object('parked', true, 'waiting_for', CASE WHEN due <= duetime.clock() THEN gate END);
    END IF;
    RETURN CASE WHEN inherited ? 'timeout_us' THEN metadata || jsonb_build_object('endpoint_timeout_us', inherited -> 'timeout_us') ELSE metadata END;
END $$;
