package checkout;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import inventory.InventoryClient;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.Objects;
import java.util.concurrent.Executors;

/** Serves /orders/SKU?COUPON and /metrics. It reads PORT, INVENTORY_URL and ARTIFACT_DIGEST from its environment. */
public final class Main {
    public static void main(String[] arguments) throws IOException {
        Checkout checkout = new Checkout(URI.create(System.getenv("INVENTORY_URL")), InventoryClient::overHttp);
        Metrics metrics = new Metrics(System.getenv("ARTIFACT_DIGEST"));
        int port = Integer.parseInt(System.getenv("PORT"));
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 128);
        server.createContext("/metrics", exchange -> send(exchange, new Checkout.Reply(200, metrics.text())));
        server.createContext("/orders/", exchange -> {
            long began = System.nanoTime();
            Checkout.Reply reply = order(checkout, exchange.getRequestURI());
            metrics.record(reply.status(), (System.nanoTime() - began) / 1e9);
            send(exchange, reply);
        });
        server.setExecutor(Executors.newFixedThreadPool(16));
        server.start();
    }

    private static Checkout.Reply order(Checkout checkout, URI uri) {
        try {
            String sku = uri.getPath().substring("/orders/".length());
            return checkout.order(sku, Objects.requireNonNullElse(uri.getQuery(), ""));
        } catch (RuntimeException bug) {
            System.err.println(bug);
            return new Checkout.Reply(500, "internal error");
        }
    }

    private static void send(HttpExchange exchange, Checkout.Reply reply) throws IOException {
        try (exchange) {
            byte[] body = reply.body().getBytes(StandardCharsets.UTF_8);
            exchange.getResponseHeaders().set("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
            exchange.sendResponseHeaders(reply.status(), body.length);
            exchange.getResponseBody().write(body);
        }
    }
}
