import static org.junit.jupiter.api.Assertions.*;

import org.junit.jupiter.api.Test;

class TimeoutTest {
    @Test
    void theNewTimeoutTakesEffect() {
        InventoryClient client = new InventoryClient(Settings.INVENTORY_TIMEOUT_MS);
        assertTrue(client.waitsFor(400));
        assertFalse(client.waitsFor(401));
    }

    @Test
    void anUpperLimitRemains() {
        assertFalse(new InventoryClient(60_000).waitsFor(1001));
    }
}
