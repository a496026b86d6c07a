import static org.junit.jupiter.api.Assertions.*;

import java.util.Arrays;
import org.junit.jupiter.api.Test;

class QuotingTest {
    @Test
    void quotesAreDoubled() {
        assertEquals("\"12\"\" pan\"\r\n", Csv.row(Arrays.asList("12\" pan")));
    }

    @Test
    void lineBreaksAreQuoted() {
        assertEquals("\"a\nb\",\"c\rd\"\r\n", Csv.row(Arrays.asList("a\nb", "c\rd")));
    }

    @Test
    void plainAndMissingFieldsStayBare() {
        assertEquals("green tea,,1\r\n", Csv.row(Arrays.asList("green tea", null, "1")));
    }
}
