package checkout;

import java.util.Map;
import java.util.TreeMap;

/** Request counts and a latency histogram in Prometheus's text format, labelled with the running artifact. */
final class Metrics {
    private static final double[] BOUNDS = {0.05, 0.25, 0.5, 1, 2.5, Double.POSITIVE_INFINITY};

    private final String digest;
    private final Map<Integer, Long> byStatus = new TreeMap<>(Map.of(200, 0L, 500, 0L));
    private final long[] within = new long[BOUNDS.length];
    private double seconds;

    Metrics(String digest) {
        this.digest = digest;
    }

    synchronized void record(int status, double took) {
        byStatus.merge(status, 1L, Long::sum);
        seconds += took;
        for (int i = 0; i < BOUNDS.length; i++) {
            within[i] += took <= BOUNDS[i] ? 1 : 0;
        }
    }

    synchronized String text() {
        StringBuilder out = new StringBuilder("# TYPE http_requests_total counter\n");
        byStatus.forEach((status, count) -> out.append(line("http_requests_total", ",status=\"" + status + "\"", count)));
        out.append("# TYPE http_request_duration_seconds histogram\n");
        for (int i = 0; i < BOUNDS.length; i++) {
            String bound = Double.isInfinite(BOUNDS[i]) ? "+Inf" : Double.toString(BOUNDS[i]);
            out.append(line("http_request_duration_seconds_bucket", ",le=\"" + bound + "\"", within[i]));
        }
        out.append(line("http_request_duration_seconds_sum", "", seconds));
        return out.append(line("http_request_duration_seconds_count", "", within[BOUNDS.length - 1])).toString();
    }

    private String line(String name, String labels, Number value) {
        return name + "{digest=\"" + digest + "\"" + labels + "} " + value + "\n";
    }
}
