package inventory;

import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;

/** The client library of the inventory service. */
public final class InventoryClient {
    /** No caller may hold a connection for longer, whatever it asks for. */
    static final int MAX_TIMEOUT_MS = 250;

    public interface Transport {
        String get(URI uri, int timeoutMs) throws IOException;
    }

    private final URI base;
    private final int timeoutMs;
    private final Transport transport;

    public InventoryClient(URI base, int timeoutMs, Transport transport) {
        this.base = base;
        this.timeoutMs = Math.min(timeoutMs, MAX_TIMEOUT_MS);
        this.transport = transport;
    }

    public int stock(String sku) throws IOException {
        URI uri = base.resolve("/stock/" + URLEncoder.encode(sku, StandardCharsets.UTF_8));
        return Integer.parseInt(transport.get(uri, timeoutMs).strip());
    }

    public static String overHttp(URI uri, int timeoutMs) throws IOException {
        HttpURLConnection connection = (HttpURLConnection) uri.toURL().openConnection();
        connection.setConnectTimeout(timeoutMs);
        connection.setReadTimeout(timeoutMs);
        try (InputStream body = connection.getInputStream()) {
            return new String(body.readAllBytes(), StandardCharsets.UTF_8);
        }
    }
}
