package io.github.duetime.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.zaxxer.hikari.HikariDataSource;
import io.github.duetime.Duetime;
import io.github.duetime.State;
import io.github.duetime.Worker;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Collections;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;

class WorkerTest extends Fixture {
    private final CountDownLatch begun = new CountDownLatch(1);
    private final CountDownLatch mayEnd = new CountDownLatch(1);

    private void block() throws InterruptedException {
        begun.countDown();
        await(mayEnd);
    }

    @Test
    void itTakesNoMoreThanItsConcurrency() throws Exception {
        for (long n = 0; n < 5; n++) {
            schedule(task(n));
        }
        CountDownLatch three = new CountDownLatch(3);
        start(Worker.on(pool).withoutListen().concurrency(3).handle(executor, attempt -> {
            three.countDown();
            await(mayEnd);
        }));
        await(three);
        assertEquals(State.PENDING, status(3).state());
        mayEnd.countDown();
        await(4, State.SUCCEEDED);
    }

    @Test
    void aLeaseIsRenewedThoughHandlersHoldEveryOtherConnection() throws Exception {
        try (HikariDataSource small = newPool()) {
            small.setMaximumPoolSize(3);
            small.setTransactionIsolation("TRANSACTION_REPEATABLE_READ");
            Worker worker = start(Worker.on(small).lease(Duration.ofSeconds(2)).handleTx(executor, (tx, attempt) -> {
                write(tx, 1);
                try (java.sql.Statement slow = tx.createStatement()) {
                    slow.execute("SELECT pg_sleep(5)");
                }
            }));
            schedule(task(1));
            assertEquals(1, await(1, State.SUCCEEDED).attempts());
            worker.close();
        }
        assertEquals(Collections.singletonList(1L), written());
    }

    @Test
    void aCancelInterruptsItsHandlerLongBeforeTheNextRenewal() throws Exception {
        AtomicBoolean told = new AtomicBoolean();
        start(Worker.on(pool).lease(Duration.ofHours(1)).handle(executor, attempt -> {
            try {
                block();
            } finally {
                told.set(attempt.shouldStop());
            }
        }));
        await("it listens", () -> jdbc.queryForObject(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = ?"
                + " AND (query LIKE 'LISTEN%' OR query LIKE ' LISTEN%' OR query = 'SELECT')", Integer.class, name) > 0);
        schedule(task(1));
        await(begun);
        try (Connection connection = pool.getConnection()) {
            assertFalse(Duetime.cancel(connection, key(1)));
        }
        await(1, State.CANCELLED);
        assertTrue(told.get());
    }

    @Test
    void itGoesOnWhenEveryConnectionIsCut() throws Exception {
        try (HikariDataSource doomed = newPool()) {
            doomed.addDataSourceProperty("ApplicationName", "doomed " + name);
            Worker worker = start(Worker.on(doomed).handle(executor, attempt -> block()));
            schedule(task(1));
            await(begun);
            assertTrue(jdbc.queryForObject(
                "SELECT count(pg_terminate_backend(pid, 10000)) FROM pg_stat_activity WHERE application_name = ?",
                Integer.class, "doomed " + name) > 0);
            mayEnd.countDown();
            schedule(task(2));
            assertEquals(1, await(1, State.SUCCEEDED).attempts());
            await(2, State.SUCCEEDED);
            worker.close();
        }
    }

    @Test
    void closingWaitsForRunningTasksAndTakesNoOthers() throws Exception {
        schedule(task(1));
        schedule(task(2));
        Worker worker = start(Worker.on(pool).concurrency(1).grace(Duration.ofHours(1)).handle(executor, attempt -> block()));
        await(begun);
        CompletableFuture<Void> closed = CompletableFuture.runAsync(worker::close);
        await("it stops taking", () -> Thread.getAllStackTraces().keySet().stream()
            .noneMatch(thread -> thread.getName().equals("duetime taker")));
        assertFalse(closed.isDone());
        mayEnd.countDown();
        closed.get();
        assertEquals(State.SUCCEEDED, status(1).state());
        assertEquals(0, status(2).attempts());
    }

    @Test
    void afterTheGraceTasksAreHandedBackAndAStubbornHandlerCannotCommit() throws Exception {
        CountDownLatch both = new CountDownLatch(2);
        Semaphore stubborn = new Semaphore(0);
        CompletableFuture<String> refusal = new CompletableFuture<>();
        schedule(task(1).maxAttempts(1));
        schedule(task(2).maxAttempts(1));
        Worker worker = start(Worker.on(pool).grace(Duration.ZERO).handleTx(executor, (tx, attempt) -> {
            write(tx, attempt.payload());
            both.countDown();
            if (attempt.payload() == 1) {
                await(mayEnd);
            }
            stubborn.acquireUninterruptibly();
            try {
                attempt.complete(tx);
                refusal.complete("none");
            } catch (SQLException e) {
                refusal.complete(e.getSQLState());
            }
        }));
        await(both);
        worker.close();
        assertEquals(State.PENDING, status(1).state());
        assertEquals(State.PENDING, status(2).state());
        stubborn.release();
        assertEquals("55000", refusal.get());
        assertEquals(Collections.emptyList(), written());
    }
}
