public final class Settings {
    public static final int INVENTORY_TIMEOUT_MS = 250;
}
