package io.github.duetime;

import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Types;
import java.util.Locale;

/** A {@link Task} as a call of duetime.schedule. */
final class ScheduleCall {
    static final String SQL = "SELECT * FROM duetime.schedule(key => ?::text, executor => ?::text, url => ?::text, payload => ?::text,"
        + " run_at => ?::timestamptz, delay => ?::interval, group_name => ?::text, queue => ?::text, priority => ?::bigint,"
        + " on_conflict => ?::text, max_attempts => ?::bigint,"
        + " retry => nullif(jsonb_strip_nulls(jsonb_build_object('backoff', ?::text, 'delay', ?::text,"
        + " 'max_delay', ?::text, 'delays', ?::text[])), '{}'),"
        + " timeout => ?::interval, expires_after => ?::interval, after => ?::text[], \"when\" => ?::text,"
        + " method => ?::text, headers => jsonb_object(?::text[], ?::text[]), body => ?::text, async => ?::boolean, register => ?::boolean,"
        + " endpoint => ?::text, path => ?::text,"
        + " success => nullif(jsonb_strip_nulls(jsonb_build_object('status', ?::integer[], 'body', ?::text))"
        + " || coalesce(nullif(jsonb_build_object('json', ?::jsonb), '{\"json\": null}'), '{}'), '{}'),"
        + " serial => ?::text, max_wait => ?::interval, calendar => ?::text, working_days => ?::bigint,"
        + " \"limit\" => nullif(jsonb_strip_nulls(jsonb_build_object('key', ?::text,"
        + " 'concurrency', ?::integer, 'rate', ?::float8)), '{}'))";

    private ScheduleCall() {}

    /** Fills in {@link #SQL}. */
    static void bind(PreparedStatement statement, Task task) throws SQLException {
        Connection connection = statement.getConnection();
        int i = 0;
        statement.setString(++i, task.key);
        statement.setString(++i, task.executor);
        statement.setString(++i, task.url);
        statement.setString(++i, task.payload);
        statement.setObject(++i, Sql.timestamp(task.runAt), Types.TIMESTAMP_WITH_TIMEZONE);
        statement.setString(++i, Sql.interval(task.delay));
        statement.setString(++i, task.group);
        statement.setString(++i, task.queue);
        statement.setObject(++i, task.priority, Types.BIGINT);
        statement.setString(++i, word(task.onConflict));
        statement.setObject(++i, task.maxAttempts, Types.BIGINT);
        statement.setString(++i, word(task.backoff));
        statement.setString(++i, Sql.interval(task.retryDelay));
        statement.setString(++i, Sql.interval(task.maxRetryDelay));
        statement.setArray(++i, Sql.texts(connection, task.retryDelays));
        statement.setString(++i, Sql.interval(task.timeout));
        statement.setString(++i, Sql.interval(task.expiresAfter));
        statement.setArray(++i, Sql.texts(connection, task.after));
        statement.setString(++i, word(task.when));
        statement.setString(++i, task.method);
        statement.setArray(++i, task.headers.isEmpty() ? null : Sql.texts(connection, task.headers.keySet()));
        statement.setArray(++i, task.headers.isEmpty() ? null : Sql.texts(connection, task.headers.values()));
        statement.setString(++i, task.body);
        statement.setObject(++i, task.async, Types.BOOLEAN);
        statement.setBoolean(++i, task.executor != null);
        statement.setString(++i, task.endpoint);
        statement.setString(++i, task.path);
        statement.setArray(++i, task.successStatus == null ? null : connection.createArrayOf("integer", task.successStatus));
        statement.setString(++i, task.successBody);
        statement.setString(++i, task.successJson);
        statement.setString(++i, task.serial);
        statement.setString(++i, Sql.interval(task.maxWait));
        statement.setString(++i, task.calendar);
        statement.setObject(++i, task.workingDays, Types.BIGINT);
        statement.setString(++i, task.limitKey);
        statement.setObject(++i, task.concurrency, Types.INTEGER);
        statement.setObject(++i, task.rate, Types.DOUBLE);
    }

    private static String word(Enum<?> value) {
        return value == null ? null : value.name().toLowerCase(Locale.ROOT);
    }
}
