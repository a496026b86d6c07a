public final class RateLimiter {
    private final long capacity;
    private final long perSecond;
    private long tokens;
    private long lastMs;

    public RateLimiter(long capacity, long perSecond) {
        this.capacity = capacity;
        this.perSecond = perSecond;
        this.tokens = capacity;
    }

    public synchronized boolean allow(long nowMs) {
        tokens += (nowMs - lastMs) * perSecond / 1000;
        lastMs = nowMs;
        if (tokens < 1) {
            return false;
        }
        tokens -= 1;
        return true;
    }
}
