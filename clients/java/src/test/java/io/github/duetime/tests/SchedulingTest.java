package io.github.duetime.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.github.duetime.Duetime;
import io.github.duetime.Scheduled;
import io.github.duetime.State;
import io.github.duetime.Task;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import org.junit.jupiter.api.Test;
import org.springframework.jdbc.core.ConnectionCallback;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

class SchedulingTest extends Fixture {
    private static final Instant LATER = Instant.ofEpochSecond(Instant.now().getEpochSecond() + 86400).plusMillis(678);

    @Test
    void aTaskCommitsAndRollsBackWithSpringsTransaction() throws Exception {
        TransactionTemplate spring = new TransactionTemplate(new DataSourceTransactionManager(pool));
        for (long n : new long[] {1, 2}) {
            spring.execute(transaction -> {
                jdbc.update("INSERT INTO " + name + " VALUES (?)", n);
                jdbc.execute((ConnectionCallback<Scheduled>) connection -> Duetime.schedule(connection, task(n).at(LATER)));
                if (n == 1) {
                    transaction.setRollbackOnly();
                }
                return null;
            });
        }
        assertEquals(Collections.singletonList(2L), written());
        assertNull(status(1));
        assertEquals(LATER, status(2).dueAt());
    }

    @Test
    void aTaskIsKeptMovedAndCancelledByItsKey() throws Exception {
        try (Connection connection = pool.getConnection()) {
            Scheduled first = Duetime.schedule(connection, task(1).in(Duration.ofDays(7)));
            Scheduled again = Duetime.schedule(connection, task(1));
            assertTrue(first.created());
            assertFalse(again.created());
            assertEquals(first.id(), again.id());
            assertEquals(first.dueAt(), again.dueAt());

            assertTrue(Duetime.move(connection, key(1), LATER));
            assertEquals(LATER, status(1).dueAt());
            assertTrue(Duetime.cancel(connection, key(1)));
            assertEquals(State.CANCELLED, status(1).state());
            assertFalse(Duetime.move(connection, key(1), LATER));
            assertFalse(Duetime.cancel(connection, key(9)));

            Duetime.schedule(connection, task(2).group(name));
            Duetime.schedule(connection, task(3).group(name));
            assertEquals(2, Duetime.cancelGroup(connection, name));
        }
    }

    @Test
    void everyOptionReachesTheTask() throws Exception {
        schedule(task(1).at(LATER));
        schedule(Task.callback(key(2), "https://shop.example/订单", null).at(LATER).group("g").queue(name).priority(3).maxAttempts(4)
            .retry(Task.Backoff.FIXED, Duration.ofMillis(1500), Duration.ofDays(2))
            .timeout(Duration.ofSeconds(7)).expiresAfter(Duration.ofHours(1))
            .after(Task.When.FINISHED, key(1)).method("PUT").header("X-Shop", "a \"b\"").body("订单=1").async());
        assertShows("/v1/tasks/" + key(2), "'run_at':'" + LATER + "'", "'group':'g'", "'queue':'" + name, "'priority':3",
            "'max_attempts':4", "'backoff':'fixed'", "'delay':'1.5s'", "'max_delay':'2d'", "'timeout':'7s'", "'expires_after':'1h'",
            "'after':['" + key(1), "'when':'finished'", "'method':'PUT'", "'X-Shop'", "'body':'订单=1'", "'async':true");
    }

    @Test
    void rulesOrderAndLimitsReachTheTask() throws Exception {
        Node.put("/v1/endpoints/partner", "{\"url\": \"https://partner.example/hooks\"}");
        schedule(Task.toEndpoint(key(1), "partner", "/paid?order=7", "{}").at(LATER)
            .successStatus(200, 201).successBody("success").successJson("{\"error\": null}")
            .retryDelays(Duration.ofSeconds(15), Duration.ofMinutes(3)).serial("order:7").limit("merchant:7", 2, 0.5));
        assertShows("/v1/tasks/" + key(1), "'endpoint':'partner'", "'path':'/paid?order=7'",
            "'success':{'status':[200,201],'body':'success','json':{'error':null}}", "'retry':{'delays':['15s','3m']}",
            "'serial':'order:7'", "'limit':{'key':'merchant:7','concurrency':2,'rate':0.5}");
    }

    @Test
    void workingDaysAreCountedOnTheTasksCalendar() throws Exception {
        Node.put("/v1/calendars/mondays", "{\"weekdays\": [\"mon\"]}");
        try (Connection connection = pool.getConnection()) {
            Scheduled first = Duetime.schedule(connection, task(1).calendar("mondays").inWorkingDays(1));
            Scheduled third = Duetime.schedule(connection, task(2).calendar("mondays").inWorkingDays(3));
            assertEquals(14, Duration.between(first.dueAt(), third.dueAt()).toDays());
            assertShows("/v1/tasks/" + key(1), "'calendar':'mondays'");
        }
    }

    @Test
    void aDebouncedTaskMovesUpToItsLongestWait() throws Exception {
        try (Connection connection = pool.getConnection()) {
            Task task = task(1).onConflict(Task.OnConflict.DEBOUNCE).maxWait(Duration.ofHours(2));
            Scheduled first = Duetime.schedule(connection, task.in(Duration.ofHours(1)));
            Scheduled again = Duetime.schedule(connection, task.in(Duration.ofDays(1)));
            assertEquals(first.id(), again.id());
            assertEquals(first.dueAt().plus(Duration.ofHours(1)), again.dueAt());
        }
    }

    @Test
    void aRefusalNamesItsCause() throws Exception {
        SQLException bad = assertThrows(SQLException.class, () -> schedule(task(1).priority(9)));
        assertEquals("22023", bad.getSQLState());
        assertTrue(bad.getMessage().contains("priority: must be 1 (first) to 4"), bad.getMessage());
        assertTrue(assertThrows(SQLException.class, () -> schedule(task(1).in(Duration.ofSeconds(-1)))).getMessage().contains("delay"));
        assertNull(status(1));

        schedule(task(1));
        assertEquals("23505", assertThrows(SQLException.class, () -> schedule(task(1).onConflict(Task.OnConflict.ERROR))).getSQLState());
    }
}
