package checkout;

import inventory.InventoryClient;
import java.io.IOException;
import java.net.SocketTimeoutException;
import java.net.URI;
import java.util.Map;
import java.util.Set;

/** Prices an order, and asks the inventory about goods that may run out. */
public final class Checkout {
    static final int INVENTORY_TIMEOUT_MS = 250;

    private static final Map<String, Integer> CENTS = Map.of("mug", 900, "lamp", 4500, "piano", 320000);
    private static final Map<String, Integer> PERCENT_OFF = Map.of("", 0, "WELCOME", 10);
    private static final Set<String> SCARCE = Set.of("lamp", "piano");

    public record Reply(int status, String body) {}

    private final InventoryClient inventory;

    public Checkout(URI inventoryUrl, InventoryClient.Transport transport) {
        inventory = new InventoryClient(inventoryUrl, INVENTORY_TIMEOUT_MS, transport);
    }

    public Reply order(String sku, String coupon) {
        if (!CENTS.containsKey(sku)) {
            return new Reply(404, "no such product");
        }
        try {
            if (SCARCE.contains(sku) && inventory.stock(sku) == 0) {
                return new Reply(409, "sold out");
            }
        } catch (SocketTimeoutException late) {
            return new Reply(504, "the inventory did not answer in time");
        } catch (IOException broken) {
            return new Reply(502, "the inventory failed");
        }
        int percentOff = PERCENT_OFF.getOrDefault(coupon, 0);
        return new Reply(200, Integer.toString(CENTS.get(sku) * (100 - percentOff) / 100));
    }
}
