import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Iterator;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.utils.internals.BufferSupplier;

/** Prints for each file whether a Java consumer can read the batch in it. Arguments: FILE... */
public final class ReadBatches {
    private ReadBatches() {
    }

    public static void main(String[] args) throws IOException {
        for (String name : args) {
            ByteBuffer bytes = ByteBuffer.wrap(Files.readAllBytes(Path.of(name)));
            try {
                Iterator<?> records = MemoryRecords.readableRecords(bytes).batches().iterator()
                        .next().streamingIterator(BufferSupplier.NO_CACHING);
                records.forEachRemaining(record -> { });
                System.out.println("readable");
            } catch (KafkaException refusal) {
                System.out.println("unreadable");
            }
        }
    }
}
