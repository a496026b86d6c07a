public final class InventoryClient {
    private static final int LIMIT_MS = 1000 / 4;
    private final int timeoutMs;

    public InventoryClient(int timeoutMs) {
        this.timeoutMs = Math.min(timeoutMs, LIMIT_MS);
    }

    public boolean waitsFor(int replyMs) {
        return replyMs <= timeoutMs;
    }
}
