import static org.junit.jupiter.api.Assertions.assertEquals;

import io.github.duetime.tests.Node;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import org.junit.jupiter.api.Test;

/** Runs example/Shop.java, which is in no package. */
class ShopTest {
    @Test
    void thePaidOrderIsConfirmedAndTheOtherCancelled() throws Exception {
        Node.require();
        PrintStream console = System.out;
        ByteArrayOutputStream output = new ByteArrayOutputStream();
        System.setOut(new PrintStream(output, true, "UTF-8"));
        try {
            Shop.main(new String[] {Node.jdbcUrl()});
        } finally {
            System.setOut(console);
        }
        assertEquals("order 1 is paid in time: true\norder 1 is confirmed\norder 2 is cancelled\norder 2 is paid in time: false\n",
            output.toString("UTF-8"));
    }
}
