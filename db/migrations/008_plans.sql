-- A queue's size swings between nothing and millions faster than its
-- statistics can follow, and a plan made for an empty table would be cached
-- and stall the next burst. The statements of these functions, and of those
-- that they call, each have one right plan, through an index: so the planner
-- is denied the others, and plans once.

-- +goose Up
-- +goose StatementBegin
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'task_id', 'task', 'add_task', 'add_tasks', 'cancel_tasks', 'cancel_task', 'cancel_task_groups', 'move_tasks', 'update_task',
        'run_tasks', 'run_task', 'check_river_retry', 'forget_tasks', 'settle_parent', 'release_dependants',
        'next_due', 'claim', 'finish', 'report', 'renew_lease', 'rescue', 'prune', 'count_queued', 'count_due']
    LOOP
        EXECUTE format('ALTER FUNCTION duetime.%I SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
                        SET plan_cache_mode = force_generic_plan', name);
    END LOOP;

    -- These read the first rows of an index in its order; sorting would read them all.
    FOREACH name IN ARRAY ARRAY['task_id', 'next_due', 'claim', 'prune', 'count_queued', 'count_due'] LOOP
        EXECUTE format('ALTER FUNCTION duetime.%I SET enable_sort = off', name);
    END LOOP;
END $$;
-- +goose StatementEnd
