package io.github.duetime.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.zaxxer.hikari.HikariDataSource;
import io.github.duetime.Executor;
import io.github.duetime.Failure;
import io.github.duetime.State;
import io.github.duetime.Status;
import io.github.duetime.Task;
import io.github.duetime.Worker;
import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.jdbc.core.ConnectionCallback;
import org.springframework.jdbc.datasource.DataSourceTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

class HandlerTest extends Fixture {
    private Task quicklyRetried(long n) {
        return task(n).retry(Task.Backoff.FIXED, Duration.ofMillis(1), null);
    }

    @Test
    void aHandlerGetsItsTaskNoEarlierThanDueAndLeavesAResultAndALog() throws Exception {
        List<String> seen = new CopyOnWriteArrayList<>();
        start(Worker.on(pool).name("订单 worker").handle(executor, attempt -> {
            seen.add(attempt.key() + " " + attempt.payload() + " " + attempt.number()
                + " " + Instant.now().plusMillis(1).isAfter(attempt.dueAt()));
            attempt.log("half \0 way");
            attempt.progress(50);
            attempt.result("{\"big\": 12345678901234567890.10}");
        }));
        schedule(task(7).in(Duration.ofMillis(300)));
        assertEquals("{\"big\": 12345678901234567890.10}", await(7, State.SUCCEEDED).result().get());
        assertEquals(Collections.singletonList(key(7) + " 7 1 true"), seen);
        assertShows("/v1/tasks/" + key(7) + "/log", "half \uFFFD way", "'percent':50");
        assertShows("/v1/nodes", "'id':'订单 worker','worker':true");
    }

    @ParameterizedTest
    @ValueSource(strings = {"TRANSACTION_READ_COMMITTED", "TRANSACTION_REPEATABLE_READ", "TRANSACTION_SERIALIZABLE"})
    void writesApplyOnceThoughEveryFirstAttemptThrows(String isolation) throws Exception {
        try (HikariDataSource unusual = newPool()) {
            unusual.setTransactionIsolation(isolation);
            unusual.setAutoCommit(false);
            Worker worker = start(Worker.on(unusual).concurrency(4).handleTx(executor, (tx, attempt) -> {
                write(tx, attempt.payload());
                if (attempt.number() == 1) {
                    throw new AssertionError("not yet");
                }
            }));
            for (long n = 0; n < 40; n++) {
                schedule(quicklyRetried(n).maxAttempts(100));
            }
            for (long n = 0; n < 40; n++) {
                await(n, State.SUCCEEDED);
            }
            worker.close();
        }
        assertEquals(LongStream.range(0, 40).boxed().collect(Collectors.toList()), written());
    }

    @Test
    void aHandlerCompletesItsTaskInSpringsTransactionAndARollbackIsAFailure() throws Exception {
        TransactionTemplate spring = new TransactionTemplate(new DataSourceTransactionManager(pool));
        start(Worker.on(pool).handle(executor, attempt -> spring.execute(transaction -> jdbc.execute((ConnectionCallback<Void>) tx -> {
            attempt.begin(tx);
            write(tx, attempt.number());
            attempt.complete(tx);
            if (attempt.number() == 1) {
                transaction.setRollbackOnly();
            }
            return null;
        }))));
        schedule(quicklyRetried(1));
        assertEquals(2, await(1, State.SUCCEEDED).attempts());
        assertEquals(Collections.singletonList(2L), written());
        assertShows("/v1/tasks/" + key(1) + "/attempts", "its transaction had rolled back");
    }

    @Test
    void aFailureSaysWhatBecomesOfItsTask() throws Exception {
        start(Worker.on(pool).handle(executor, attempt -> {
            if (attempt.payload() == 1) {
                throw Failure.fatal("no such order");
            } else if (attempt.payload() == 2) {
                throw Failure.retryAfter(Duration.ofHours(1), "the bank is closed");
            } else if (attempt.payload() == 3) {
                throw new IllegalStateException("a \0 bug");
            }
            attempt.result("not JSON");
        }));
        schedule(task(1));
        schedule(task(2));
        schedule(task(3).maxAttempts(1));
        schedule(task(4).maxAttempts(1));
        schedule(Executor.ofJson(name).task(key(5), "\"five\""));

        assertEquals("no such order", await(1, State.FAILED).lastError().get());
        await("task 2 has failed once", () -> status(2).lastError().isPresent());
        assertTrue(status(2).dueAt().isAfter(Instant.now().plus(Duration.ofMinutes(50))));
        assertEquals("java.lang.IllegalStateException: a \uFFFD bug", await(3, State.FAILED).lastError().get());
        assertTrue(await(4, State.FAILED).lastError().get().contains("the result was refused"));
        Status unfit = await(5, State.FAILED);
        assertTrue(unfit.lastError().get().startsWith("the payload does not fit"));
        assertEquals(1, unfit.attempts());
        assertFalse(unfit.result().isPresent());
    }
}
