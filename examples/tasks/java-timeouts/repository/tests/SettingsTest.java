import static org.junit.jupiter.api.Assertions.*;

import org.junit.jupiter.api.Test;

class SettingsTest {
    @Test
    void theTimeoutIs400() {
        assertEquals(400, Settings.INVENTORY_TIMEOUT_MS);
    }
}
