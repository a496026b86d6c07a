import static org.junit.jupiter.api.Assertions.*;

import org.junit.jupiter.api.Test;

class RateTest {
    @Test
    void aBusyClientGetsTheFullRate() {
        RateLimiter limiter = new RateLimiter(5, 3);
        int allowed = 0;
        for (long now = 0; now <= 100_000; now += 70) {
            allowed += limiter.allow(now) ? 1 : 0;
        }
        assertEquals(304.5, allowed, 1.0);
    }

    @Test
    void aBurstStopsAtTheCapacity() {
        RateLimiter limiter = new RateLimiter(5, 3);
        for (int sent = 0; sent < 5; sent++) {
            assertTrue(limiter.allow(3_600_000));
        }
        assertFalse(limiter.allow(3_600_000));
    }
}
