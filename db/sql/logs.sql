-- What a task has logged, and how far it has come.

-- Counts dropped lines, adds the given ones after them, and keeps the newest max_lines.
CREATE FUNCTION duetime.append_log(task bigint, dropped integer, given text[], new_progress text, max_lines integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    added integer := cardinality(given);
    total bigint;
BEGIN
    INSERT INTO duetime.task_log AS log (task_id, lines, progress, progress_of)
    SELECT id, dropped + added, new_progress, attempted_at FROM duetime.river_job WHERE id = task
    ON CONFLICT (task_id) DO UPDATE SET lines = log.lines + excluded.lines, progress = coalesce(excluded.progress, log.progress),
        progress_of = CASE WHEN excluded.progress IS NULL THEN log.progress_of ELSE excluded.progress_of END
    RETURNING lines INTO total;
    IF FOUND THEN
        INSERT INTO duetime.task_log_line SELECT task, total - added + n, line FROM unnest(given) WITH ORDINALITY AS g (line, n);
        DELETE FROM duetime.task_log_line WHERE task_id = task AND number <= total - max_lines;
    END IF;
END $$;

-- Text of at most max_bytes, which ends with an ellipsis if it was cut.
CREATE FUNCTION duetime.cut(given text, max_bytes integer) RETURNS text
LANGUAGE sql IMMUTABLE RETURN CASE
    WHEN octet_length(given) <= max_bytes THEN given
    WHEN octet_length(left(given, max_bytes - 3)) = max_bytes - 3 THEN left(given, max_bytes - 3) || '...'
    ELSE left(given, max_bytes / 4 - 1) || '...' END;

-- Adds lines and progress that come over SQL, in the form and within the bounds that package tasklog has.
CREATE FUNCTION duetime.append_plain_log(task bigint, attempt integer, lines text[], percent float8) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    excess integer := greatest(cardinality(lines) - 1000, 0);
BEGIN
    PERFORM duetime.append_log(task, excess, ARRAY(
        SELECT json_build_object('attempt', attempt, 'at', duetime.instant(clock_timestamp()), 'level', 'INFO', 'text', duetime.cut(line, 4 << 10))::text
        FROM unnest(lines) AS line OFFSET excess),
        CASE WHEN percent IS NOT NULL THEN json_build_object('percent', percent)::text END, 1000);
END $$;

-- A task's stored progress, or '' if it has none or a later attempt has started since.
CREATE FUNCTION duetime.current_progress(progress text, progress_of timestamptz, attempted_at timestamptz) RETURNS text
LANGUAGE sql IMMUTABLE RETURN CASE WHEN progress IS NULL OR progress_of < attempted_at THEN '' ELSE progress END;

-- Whether a task has ended, or is gone.
CREATE FUNCTION duetime.task_ended(task bigint) RETURNS boolean LANGUAGE sql STABLE RETURN
    coalesce((SELECT finalized_at IS NOT NULL FROM duetime.river_job WHERE id = task), true);
