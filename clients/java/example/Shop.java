import com.zaxxer.hikari.HikariDataSource;
import io.github.duetime.Duetime;
import io.github.duetime.Executor;
import io.github.duetime.Worker;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import javax.sql.DataSource;

/**
 * A shop in which an unpaid order cancels itself, and a paid one confirms itself.
 * Its one argument is the JDBC URL of a database that duetime has migrated.
 */
public final class Shop {
    // A real shop would allow 30 minutes and 7 days.
    private static final Duration PAY_WITHIN = Duration.ofSeconds(3);
    private static final Duration CONFIRM_AFTER = Duration.ofSeconds(1);

    // The payload is an order's id. A number is JSON as it is.
    private static final Executor<Long> CANCEL = Executor.of("shop-cancel", String::valueOf, Long::valueOf);
    private static final Executor<Long> CONFIRM = Executor.of("shop-confirm", String::valueOf, Long::valueOf);

    private Shop() {}

    /** The order and the task that cancels it commit together, or not at all. */
    static long checkout(Connection tx) throws SQLException {
        try (Statement insert = tx.createStatement();
            ResultSet row = insert.executeQuery("INSERT INTO shop_order DEFAULT VALUES RETURNING id")) {
            row.next();
            long id = row.getLong("id");
            Duetime.schedule(tx, CANCEL.task("shop:" + id + ":cancel", id).in(PAY_WITHIN));
            return id;
        }
    }

    /** The order's row decides the race with its cancellation, so exactly one of them wins. */
    static boolean pay(Connection tx, long id) throws SQLException {
        if (!change(tx, id, "unpaid", "paid")) {
            return false;
        }
        Duetime.cancel(tx, "shop:" + id + ":cancel");
        Duetime.schedule(tx, CONFIRM.task("shop:" + id + ":confirm", id).in(CONFIRM_AFTER));
        return true;
    }

    /** Each handler's write commits with its task's completion, and so applies exactly once. */
    static Worker startWorker(DataSource pool) {
        return Worker.on(pool)
            .handleTx(CANCEL, (tx, attempt) -> change(tx, attempt.payload(), "unpaid", "cancelled"))
            .handleTx(CONFIRM, (tx, attempt) -> change(tx, attempt.payload(), "paid", "confirmed"))
            .start();
    }

    private static boolean change(Connection tx, long id, String from, String to) throws SQLException {
        try (PreparedStatement update = tx.prepareStatement("UPDATE shop_order SET state = ? WHERE id = ? AND state = ?")) {
            update.setString(1, to);
            update.setLong(2, id);
            update.setString(3, from);
            return update.executeUpdate() == 1;
        }
    }

    public static void main(String[] args) throws SQLException, InterruptedException {
        try (HikariDataSource pool = new HikariDataSource()) {
            pool.setJdbcUrl(args[0]);
            Worker worker = startWorker(pool);
            try (Connection tx = pool.getConnection()) {
                play(tx);
            } finally {
                worker.close();
            }
        }
    }

    private static void play(Connection tx) throws SQLException, InterruptedException {
        try (Statement create = tx.createStatement()) {
            create.execute("CREATE TABLE IF NOT EXISTS shop_order (id bigserial PRIMARY KEY, state text NOT NULL DEFAULT 'unpaid')");
        }
        tx.setAutoCommit(false);
        long paid = checkout(tx);
        long forgotten = checkout(tx);
        tx.commit();
        System.out.println("order " + paid + " is paid in time: " + pay(tx, paid));
        tx.commit();

        System.out.println("order " + paid + " is " + awaitEnd(tx, paid));
        System.out.println("order " + forgotten + " is " + awaitEnd(tx, forgotten));
        System.out.println("order " + forgotten + " is paid in time: " + pay(tx, forgotten));
        tx.commit();
    }

    private static String awaitEnd(Connection tx, long id) throws SQLException, InterruptedException {
        try (PreparedStatement read = tx.prepareStatement(
            "SELECT state FROM shop_order WHERE id = ? AND state IN ('cancelled', 'confirmed')")) {
            read.setLong(1, id);
            while (true) {
                try (ResultSet row = read.executeQuery()) {
                    if (row.next()) {
                        return row.getString("state");
                    }
                }
                tx.commit();
                Thread.sleep(100);
            }
        }
    }
}
