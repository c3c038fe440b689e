-- How a claim avoids the dead rows of its queue.
--
-- Each task that starts leaves a dead entry in task_due. While any session holds
-- an old snapshot, as pg_dump does, none can be removed, and a scan from the
-- start of the index has to visit them all. So a claim starts from a bookmark,
-- and returns the next one. A bookmark has two parts:
--
--   places         Where in task_due tasks may still be, in order. For each priority
--                  that is some single entries, such as a task that a caller had locked,
--                  and then one "onward" place, from which the index is scanned.
--   last_snapshot  The snapshot for which that is true.
--
-- A task can appear before the onward place: it is written already overdue, or
-- committed late, or handed back. But whoever wrote it cannot have committed by
-- the snapshot, and every pending row names its writer. So task_by_writer has
-- exactly the rows that the bookmark does not know, and they become single places.
--
-- For example, a claim at 12:00:00 finds task 7 locked, and returns
--
--   places  (11:59:59, 7), (12:00:00 onward)     last_snapshot  transactions before 500
--
-- Transaction 501 then adds task 9, due at 09:00. The next claim reads
--
--   places  (09:00:00, 9), (11:59:59, 7), (12:00:00 onward)
--
-- which is two rows by id and the end of the index, however many died since 09:00.
-- A bookmark stays true however old it is, and relies on no notification.

CREATE FUNCTION duetime.stamp_writer() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.written_by := pg_current_xact_id();
    -- A task that is run again has lost its turn. This is the one place that River's own retry passes in time.
    NEW.has_turn := NEW.has_turn AND OLD.finalized_at IS NULL;
    RETURN NEW;
END $$;

-- A new row has its writer from the column's default.
CREATE TRIGGER stamp_writer BEFORE UPDATE ON duetime.river_job FOR EACH ROW
    WHEN (NEW.state IN ('available', 'scheduled', 'retryable'))
    EXECUTE FUNCTION duetime.stamp_writer();

-- What can be seen now: an epoch, a space and a snapshot. A crash, a failover or
-- a restore can undo commits and use their transaction ids again, so snapshots
-- are comparable only within one epoch.
CREATE FUNCTION duetime.snapshot_token() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    epoch text;
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'the database is a standby';
    END IF;
    -- A row that was restored from a dump has the same id, and another xmin.
    SELECT concat_ws('/', id, xmin, date_part('epoch', pg_postmaster_start_time())::bigint) INTO epoch FROM duetime.epoch;
    IF NOT FOUND THEN
        INSERT INTO duetime.epoch DEFAULT VALUES ON CONFLICT DO NOTHING;
        epoch := gen_random_uuid(); -- one that lasts for this token only
    END IF;
    RETURN epoch || ' ' || pg_current_snapshot()::text;
END $$;

CREATE FUNCTION duetime.same_epoch(last_snapshot text, snapshot_token text) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN (split_part(last_snapshot, ' ', 1) = split_part(snapshot_token, ' ', 1)) IS TRUE;

-- Ranges of ids that cover the transactions which ended between two snapshot tokens.
CREATE FUNCTION duetime.writers_between(last_snapshot text, snapshot_token text) RETURNS TABLE (first xid8, last xid8)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT was_open, was_open FROM pg_snapshot_xip(split_part(last_snapshot, ' ', 2)::pg_snapshot) AS was_open
    WHERE pg_visible_in_snapshot(was_open, split_part(snapshot_token, ' ', 2)::pg_snapshot)
    UNION ALL
    SELECT pg_snapshot_xmax(split_part(last_snapshot, ' ', 2)::pg_snapshot), pg_snapshot_xmax(split_part(snapshot_token, ' ', 2)::pg_snapshot);
END;

-- The places that cover all tasks due from an instant on.
CREATE FUNCTION duetime.places_from(since timestamptz) RETURNS duetime.place[]
LANGUAGE sql IMMUTABLE RETURN
    ARRAY[(1, since, 0, true), (2, since, 0, true), (3, since, 0, true), (4, since, 0, true)]::duetime.place[];

-- Sorts places, and keeps 1,000 single ones for each priority. The scan starts
-- from the next, which covers the rest at the price of the dead entries among them.
CREATE FUNCTION duetime.tidy_places(places duetime.place[]) RETURNS duetime.place[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        SELECT (priority, due_at, id, onward OR n > 1000)::duetime.place
        FROM (SELECT *, row_number() OVER (PARTITION BY priority ORDER BY due_at, id) AS n
              FROM (SELECT DISTINCT * FROM unnest(places)) AS once) AS numbered
        WHERE n <= 1001 ORDER BY priority, n);
END $$;

-- Adds tasks that this transaction has written, which no snapshot of its own can show as new.
CREATE FUNCTION duetime.add_places(places duetime.place[], written duetime.place[]) RETURNS duetime.place[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    starts duetime.place[] := ARRAY(SELECT p FROM unnest(places) AS p WHERE p.onward);
BEGIN
    RETURN duetime.tidy_places(places || ARRAY(SELECT p FROM unnest(written) AS p WHERE (p.due_at, p.id) < (starts[p.priority].due_at, starts[p.priority].id)));
END $$;

-- Makes a bookmark true for the present. Without one of this epoch, the scan starts at the beginning.
CREATE FUNCTION duetime.catch_up(queue_name text, INOUT last_snapshot text, INOUT places duetime.place[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    snapshot_token  text := duetime.snapshot_token(); -- Every later statement sees at least this much.
    starts duetime.place[];         -- the onward places, by priority
    behind duetime.place[];
BEGIN
    IF NOT duetime.same_epoch(last_snapshot, snapshot_token) THEN
        places := duetime.places_from('-infinity');
    ELSIF last_snapshot <> snapshot_token THEN
        starts := CASE cardinality(places) WHEN 4 THEN places END;
        IF starts IS NULL THEN
            starts := ARRAY(SELECT p FROM unnest(places) AS p WHERE p.onward);
        END IF;
        behind := ARRAY(
            SELECT j.place FROM duetime.writers_between(last_snapshot, snapshot_token) AS w, LATERAL (
                SELECT (priority, scheduled_at, id, false)::duetime.place AS place FROM duetime.river_job
                WHERE state IN ('available', 'scheduled', 'retryable') AND queue = queue_name AND written_by BETWEEN w.first AND w.last
                  AND scheduled_at <= greatest(starts[1].due_at, starts[2].due_at, starts[3].due_at, starts[4].due_at)
                  AND (scheduled_at, id) < (starts[priority].due_at, starts[priority].id)
                ORDER BY written_by) AS j); -- by way of task_by_writer
        IF cardinality(behind) > 0 THEN
            places := duetime.tidy_places(places || behind);
        END IF;
    END IF;
    last_snapshot := snapshot_token;
END $$;

-- The pending tasks at some places that are due by an instant, in order. The
-- planner folds this into its caller, so it is read only as far as is needed.
-- left_sealed marks one that a take over SQL has found to be encrypted.
CREATE FUNCTION duetime.tasks_at(queue_name text, places duetime.place[], until timestamptz)
RETURNS TABLE (place duetime.place, version tid, written_by xid8, kind text, node text, lost smallint, lane text, share text, large_size integer,
               key text, left_sealed boolean, may_be_gated boolean, calendar text, serial text)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT (j.priority, j.scheduled_at, j.id, p.onward)::duetime.place, j.ctid, j.written_by, j.kind, j.node, j.lost,
           j.lane, j.metadata ->> 'share', duetime.large_size(j.size, j.args), j.key,
           (j.errors[cardinality(j.errors)] ->> 'error' = duetime.sealed_cause()) IS TRUE AND duetime.sealed(j.args ->> 'payload'),
           j.gated IS TRUE OR j.endpoint <> '', j.calendar, j.serial
    FROM unnest(places) AS p, LATERAL (
        SELECT ctid, priority, scheduled_at, id, written_by, kind, node, lost, lane, metadata, size, args, key, errors,
               gated, endpoint, calendar, serial FROM duetime.river_job
        WHERE NOT p.onward AND id = p.id AND ( -- by way of the primary key
            state IN ('available', 'scheduled', 'retryable') AND queue = queue_name AND priority = p.priority
            AND scheduled_at = p.due_at AND scheduled_at <= until) IS TRUE
        UNION ALL (
        SELECT ctid, priority, scheduled_at, id, written_by, kind, node, lost, lane, metadata, size, args, key, errors,
               gated, endpoint, calendar, serial FROM duetime.river_job
        WHERE p.onward AND state IN ('available', 'scheduled', 'retryable') AND queue = queue_name AND priority = p.priority
          AND (scheduled_at, id) >= (p.due_at, p.id) AND scheduled_at <= until
        ORDER BY scheduled_at, id)) AS j;
END;
