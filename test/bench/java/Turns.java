import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;

/**
 * Kafka's side of the benchmarks, in one JVM that stays warm. Each line of input is a command, with
 * tabs between its words, and is answered by a line with a figure.
 */
public final class Turns {
    private final LogTurns logs = new LogTurns();
    private final MetadataTurns metadata = new MetadataTurns();

    private Turns() {
    }

    /** Runs until the input ends or a command fails. */
    public static void main(String[] args) throws Exception {
        Turns turns = new Turns();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            System.out.println(turns.run(line.split("\t")));
        }
    }

    static void check(boolean holds, String what) {
        if (!holds) {
            throw new IllegalStateException("wrong result: " + what);
        }
    }

    private double run(String[] words) throws Exception {
        return switch (words[0]) {
            case "append" -> logs.appendRate(Path.of(words[1]));
            case "recover" -> logs.recoveryRate(Path.of(words[1]));
            case "load" -> metadata.loadMillis(Path.of(words[1]));
            case "memory" -> metadata.bytesPerPartition(Path.of(words[1]));
            case "change same" -> metadata.deltaNanos(Double.parseDouble(words[1]), false);
            case "change random" -> metadata.deltaNanos(Double.parseDouble(words[1]), true);
            case "create" -> Topics.create(
                    words[1], words[2], Integer.parseInt(words[3]), words[4], words[5]);
            case "assign" -> Topics.assign(
                    words[1], words[2], Integer.parseInt(words[3]), words[4]);
            case "moving" -> Topics.moving(words[1]);
            case "produce" -> Producers.rate(words[1], words[2], Double.parseDouble(words[3]));
            case "produce steadily" -> Producers.medianWait(
                    words[1], words[2], Double.parseDouble(words[3]), Integer.parseInt(words[4]));
            case "transactions" -> TransactionTurns.rate(
                    words[1], words[2], Integer.parseInt(words[3]), Double.parseDouble(words[4]));
            default -> throw new IllegalArgumentException("no command " + words[0]);
        };
    }
}
