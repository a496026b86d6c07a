package checkout;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.net.SocketTimeoutException;
import java.net.URI;
import org.junit.jupiter.api.Test;

class CheckoutTest {
    /** The delay is compared with the timeout that reaches the wire, so a busy machine cannot change a result. */
    private static Checkout withInventory(int delayMs, int stock) {
        return new Checkout(URI.create("http://inventory.invalid"), (uri, timeoutMs) -> {
            if (delayMs > timeoutMs) {
                throw new SocketTimeoutException();
            }
            return Integer.toString(stock);
        });
    }

    @Test
    void slowDownstream() {
        assertEquals(200, withInventory(300, 2).order("piano", "").status());
    }

    @Test
    void deadDownstreamTimesOut() {
        assertEquals(504, withInventory(500, 2).order("piano", "").status());
    }

    @Test
    void soldOut() {
        assertEquals(409, withInventory(10, 0).order("lamp", "").status());
    }

    @Test
    void couponLowersThePrice() {
        assertEquals("810", withInventory(10, 2).order("mug", "WELCOME").body());
    }
}
