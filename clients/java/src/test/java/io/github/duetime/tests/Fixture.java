package io.github.duetime.tests;

import static org.junit.jupiter.api.Assertions.assertTrue;

import com.zaxxer.hikari.HikariDataSource;
import io.github.duetime.Duetime;
import io.github.duetime.Executor;
import io.github.duetime.State;
import io.github.duetime.Status;
import io.github.duetime.Task;
import io.github.duetime.Worker;
import java.io.IOException;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.springframework.jdbc.core.JdbcTemplate;

/** Gives each test a pool, an executor and a table of its own. */
abstract class Fixture {
    private static final long TIMEOUT_SECONDS = 60;

    final String name = "t" + UUID.randomUUID().toString().replace("-", "");
    final Executor<Long> executor = Executor.of(name, String::valueOf, Long::valueOf);
    final HikariDataSource pool = newPool();
    final JdbcTemplate jdbc = new JdbcTemplate(pool);
    private final List<Worker> workers = new ArrayList<>();

    HikariDataSource newPool() {
        HikariDataSource made = new HikariDataSource();
        made.setJdbcUrl(Node.jdbcUrl());
        made.setMinimumIdle(0);
        made.addDataSourceProperty("ApplicationName", name);
        return made;
    }

    @BeforeAll
    static void requireNode() {
        Node.require();
    }

    @BeforeEach
    void makeTable() {
        jdbc.execute("CREATE TABLE " + name + " (n bigint)");
    }

    @AfterEach
    void stop() {
        workers.forEach(Worker::close);
        pool.close();
    }

    Worker start(Worker.Builder builder) {
        Worker worker = builder.start();
        workers.add(worker);
        return worker;
    }

    String key(long n) {
        return name + ":" + n;
    }

    Task task(long n) {
        return executor.task(key(n), n);
    }

    void schedule(Task task) throws SQLException {
        try (Connection connection = pool.getConnection()) {
            Duetime.schedule(connection, task);
        }
    }

    void write(Connection tx, long n) throws SQLException {
        try (java.sql.Statement insert = tx.createStatement()) {
            insert.execute("INSERT INTO " + name + " VALUES (" + n + ")");
        }
    }

    List<Long> written() {
        return jdbc.queryForList("SELECT n FROM " + name + " ORDER BY n", Long.class);
    }

    /** Returns null for an unknown key. */
    Status status(long n) throws SQLException {
        try (Connection connection = pool.getConnection()) {
            return Duetime.get(connection, key(n)).orElse(null);
        }
    }

    Status await(long n, State state) throws Exception {
        await("task " + n + " is " + state, () -> status(n).state() == state);
        return status(n);
    }

    static void await(String what, Callable<Boolean> condition) throws Exception {
        long start = System.nanoTime();
        while (!condition.call()) {
            assertTrue(System.nanoTime() - start < TimeUnit.SECONDS.toNanos(TIMEOUT_SECONDS), "never: " + what);
            Thread.sleep(10);
        }
    }

    static void await(CountDownLatch latch) throws InterruptedException {
        assertTrue(latch.await(TIMEOUT_SECONDS, TimeUnit.SECONDS), "the latch never opened");
    }

    /** Asserts that the server's reply at a path has each of the texts. */
    static void assertShows(String path, String... texts) throws IOException {
        String reply = Node.get(path);
        for (String text : texts) {
            assertTrue(reply.contains(text.replace('\'', '"')), text + " is not in " + reply);
        }
    }
}
