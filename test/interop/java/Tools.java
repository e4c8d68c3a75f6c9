import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs many of Kafka's command-line tools in one JVM. Each line of input is a class and its
 * arguments, with tabs between. A line "exit STATUS" follows each tool's output.
 */
public final class Tools {
    private static final class Exited extends Error {
        private static final long serialVersionUID = 1;
    }

    private static Integer status;

    public static void main(String[] args) throws IOException, ReflectiveOperationException {
        // A tool may catch this and exit again, so the first status counts.
        Exit.setExitProcedure((code, message) -> {
            status = status == null ? code : status;
            throw new Exited();
        });
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String[] words = line.split("\t");
            status = null;
            try {
                Class.forName(words[0]).getMethod("main", String[].class)
                        .invoke(null, (Object) Arrays.copyOfRange(words, 1, words.length));
            } catch (InvocationTargetException e) {
                if (!(e.getCause() instanceof Exited)) {
                    throw e;
                }
            }
            System.out.println("\nexit " + (status == null ? 0 : status));
        }
    }
}
