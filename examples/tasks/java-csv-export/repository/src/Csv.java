import java.util.List;
import java.util.stream.Collectors;

public final class Csv {
    public static String row(List<String> fields) {
        return fields.stream().map(Csv::field).collect(Collectors.joining(",")) + "\r\n";
    }

    private static String field(String text) {
        return text == null ? "" : text;
    }
}
