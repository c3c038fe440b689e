package io.github.duetime;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;
import javax.sql.DataSource;

/**
 * Takes one executor's tasks as they fall due, as many as it has free slots for.
 *
 * @param <T> the payload's type
 */
final class Taker<T> implements Runnable {
    private static final int MAX_TASKS_IN_A_TAKE = 1000;

    /** How long to sleep after a take, from when the two clocks read {@code now} and {@code nanos}. */
    private static final class Sleep {
        final Duration longest;
        final Instant now;
        final long nanos = System.nanoTime();

        Sleep(Duration longest, Instant now) {
            this.longest = longest;
            this.now = now;
        }
    }

    final Alarm alarm = new Alarm();
    private final DataSource database;
    private final String executor;
    private final String worker;
    private final Duration lease;
    private final Semaphore slots;
    private final Leases leases;
    private final Consumer<Attempt<T>> start;
    private final Trouble trouble;
    private volatile boolean stopping;
    private Sleep sleep;

    /** Each attempt that is given to {@code start} holds one of the slots, which the caller releases. */
    Taker(DataSource database, String executor, String worker, Duration lease, Semaphore slots, Leases leases, Consumer<Attempt<T>> start) {
        this.database = database;
        this.executor = executor;
        this.worker = worker;
        this.lease = lease;
        this.slots = slots;
        this.leases = leases;
        this.start = start;
        this.trouble = new Trouble("take tasks of " + executor);
    }

    @Override
    public void run() {
        try {
            while (!stopping) {
                slots.acquire();
                slots.release();
                alarm.reset();
                if (stopping) {
                    return;
                }
                try {
                    sleep = null;
                    Sql.borrow(database, this::take);
                    trouble.over();
                    if (sleep != null) {
                        alarm.await(sleep.longest, sleep.now, sleep.nanos);
                    }
                } catch (SQLException | RuntimeException e) {
                    trouble.pause(e);
                }
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    private void take(Connection connection) throws SQLException {
        int wanted = Math.min(slots.availablePermits(), MAX_TASKS_IN_A_TAKE);
        if (stopping) {
            return;
        }
        List<Attempt<T>> taken = Sql.all(connection, "SELECT * FROM duetime.take(?, ?, ?::interval, ?)", statement -> {
            statement.setString(1, executor);
            statement.setInt(2, wanted);
            statement.setString(3, Sql.interval(lease));
            statement.setString(4, worker);
        }, row -> new Attempt<>(row, leases));
        slots.acquireUninterruptibly(taken.size()); // Only this thread acquires, so they are still free.
        taken.forEach(start);
        if (taken.size() < wanted) {
            sleep = Sql.one(connection, "SELECT duetime.sleep_time(?) AS seconds, clock_timestamp() AS now",
                statement -> statement.setString(1, executor),
                row -> new Sleep(Duration.ofNanos((long) Math.ceil(row.getDouble("seconds") * 1e9)), Sql.instant(row, "now")));
        }
    }

    /** Ends {@link #run}, after any take that is under way. */
    void stop() {
        stopping = true;
        slots.release();
        alarm.ringNow();
    }
}
