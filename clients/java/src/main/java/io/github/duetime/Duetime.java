package io.github.duetime;

import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Types;
import java.time.Instant;
import java.util.Optional;

/**
 * Schedules, moves, cancels and reads tasks. Each call is one statement on the given connection, and
 * neither commits nor closes it, so the change commits or rolls back with the caller's own writes.
 *
 * <p>A bad value is an {@link SQLException} with SQLSTATE 22023, whose message names the field.
 */
public final class Duetime {
    private Duetime() {}

    public static Scheduled schedule(Connection connection, Task task) throws SQLException {
        return Sql.one(connection, ScheduleCall.SQL, statement -> ScheduleCall.bind(statement, task), Scheduled::new);
    }

    /** Moves a pending task. False means that it is running, finished or unknown. */
    public static boolean move(Connection connection, String key, Instant runAt) throws SQLException {
        return Sql.one(connection, "SELECT duetime.reschedule(?, ?)", statement -> {
            statement.setString(1, key);
            statement.setObject(2, Sql.timestamp(runAt), Types.TIMESTAMP_WITH_TIMEZONE);
        }, row -> row.getBoolean(1));
    }

    /**
     * Cancels a task. True means that it will never start. False means that it is
     * running, and has been asked to stop, or that it has succeeded, has failed or is unknown.
     */
    public static boolean cancel(Connection connection, String key) throws SQLException {
        return Sql.one(connection, "SELECT duetime.cancel(?)", statement -> statement.setString(1, key), row -> row.getBoolean(1));
    }

    /** Cancels a group's pending tasks, and returns how many. Those that are running are asked to stop. */
    public static int cancelGroup(Connection connection, String group) throws SQLException {
        return Sql.one(connection, "SELECT cancelled FROM duetime.cancel_group(?)",
            statement -> statement.setString(1, group), row -> row.getInt(1));
    }

    /** Reads the task that a key addresses. */
    public static Optional<Status> get(Connection connection, String key) throws SQLException {
        return Sql.all(connection, "SELECT * FROM duetime.get(?)",
            statement -> statement.setString(1, key), Status::new).stream().findFirst();
    }
}
