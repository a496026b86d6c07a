import static org.junit.jupiter.api.Assertions.*;

import java.util.List;
import org.junit.jupiter.api.Test;

class CsvTest {
    @Test
    void aCommaIsQuoted() {
        assertEquals("1,\"tea, green\"\r\n", Csv.row(List.of("1", "tea, green")));
    }
}
