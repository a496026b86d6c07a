import static org.junit.jupiter.api.Assertions.*;

import org.junit.jupiter.api.Test;

class RateLimiterTest {
    @Test
    void anIdleClientGetsOnlyOneBurst() {
        RateLimiter limiter = new RateLimiter(1, 1);
        assertTrue(limiter.allow(60_000));
        assertFalse(limiter.allow(60_000));
    }
}
