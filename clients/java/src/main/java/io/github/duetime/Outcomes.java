package io.github.duetime;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.logging.Level;
import javax.sql.DataSource;

/** Tells the database how attempts have ended. While it is away, this keeps trying for a lease's length. */
final class Outcomes {
    private final DataSource database;
    private final Duration lease;

    Outcomes(DataSource database, Duration lease) {
        this.database = database;
        this.lease = lease;
    }

    /** Records that a plain handler has returned. */
    void succeeded(Attempt<?> attempt) {
        try {
            persist(attempt.completeWasCalled() ? connection -> failIfRolledBack(connection, attempt) : attempt::complete);
        } catch (SQLException e) {
            if (Sql.attemptOver(e) || Sql.mayPass(e)) {
                unrecorded(attempt, e);
            } else {
                failed(attempt, new SQLException("the result was refused: " + e.getMessage(), e.getSQLState(), e));
            }
        }
    }

    /** Only the database knows whether a handler's own transaction has committed. If it has, the attempt cannot be extended. */
    private static void failIfRolledBack(Connection connection, Attempt<?> attempt) throws SQLException {
        Sql.execute(connection, "SELECT duetime.fail(ticket, 'the handler returned, but its transaction had rolled back')"
            + " FROM (VALUES (?::text)) AS attempt (ticket) WHERE duetime.extend(ticket)",
            statement -> statement.setString(1, attempt.ticket));
    }

    /** Records a failure. If the attempt's commit went through after all, the fence refuses this. */
    void failed(Attempt<?> attempt, Throwable cause) {
        Failure failure = cause instanceof Failure ? (Failure) cause : null;
        Trouble.LOG.log(failure == null ? Level.WARNING : Level.FINE,
            "attempt " + attempt.number() + " of task " + attempt.key() + " failed", cause);
        record(attempt, connection -> Sql.execute(connection, "SELECT duetime.fail(?, ?, ?::interval, ?)", statement -> {
            statement.setString(1, attempt.ticket);
            statement.setString(2, Sql.storable(failure == null ? cause.toString() : failure.getMessage()));
            statement.setString(3, failure == null ? null : Sql.interval(failure.retryAfter()));
            statement.setBoolean(4, failure != null && failure.retryAfter() == null);
        }));
    }

    /** Gives the task back, with no retry used. */
    void handBack(Attempt<?> attempt) {
        record(attempt, connection -> handBack(connection, attempt));
    }

    static void handBack(Connection connection, Attempt<?> attempt) throws SQLException {
        Sql.execute(connection, "SELECT duetime.hand_back(?)", statement -> statement.setString(1, attempt.ticket));
    }

    private void record(Attempt<?> attempt, Sql.Statements outcome) {
        try {
            persist(outcome);
        } catch (SQLException e) {
            unrecorded(attempt, e);
        }
    }

    private void persist(Sql.Statements outcome) throws SQLException {
        Trouble trouble = new Trouble("record an outcome");
        long start = System.nanoTime();
        while (true) {
            try {
                Sql.borrow(database, outcome);
                return;
            } catch (SQLException e) {
                if (!Sql.mayPass(e) || System.nanoTime() - start > lease.toNanos()) {
                    throw e;
                }
                try {
                    trouble.pause(e);
                } catch (InterruptedException stopped) {
                    Thread.currentThread().interrupt();
                    throw e;
                }
            }
        }
    }

    static void unrecorded(Attempt<?> attempt, SQLException e) {
        if (Sql.attemptOver(e)) {
            Trouble.LOG.info("attempt " + attempt.number() + " of task " + attempt.key() + " had already ended");
        } else {
            Trouble.LOG.log(Level.WARNING, "cannot record the outcome of task " + attempt.key() + "; it runs again when its lease ends", e);
        }
    }
}
