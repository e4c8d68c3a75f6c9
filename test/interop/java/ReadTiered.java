import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Reads what write_transactions.c wrote, from offset 0 and at each isolation level, and prints the
 * counts of its two kinds of value. Then prints offsets by name. Argument: SERVERS.
 */
public final class ReadTiered {
    private static final TopicPartition PARTITION = new TopicPartition("t", 0);

    private ReadTiered() {
    }

    private static void read(String servers, String isolation) {
        Map<String, Object> settings = Map.of("bootstrap.servers", servers,
                "isolation.level", isolation, "auto.offset.reset", "none");
        long committed = 0;
        long aborted = 0;
        long last = -1;
        try (KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings,
                new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(List.of(PARTITION));
            consumer.seek(PARTITION, 0);
            long end = consumer.endOffsets(List.of(PARTITION)).get(PARTITION);
            while (consumer.position(PARTITION) < end) {
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofMillis(50))) {
                    ByteBuffer value = ByteBuffer.wrap(record.value());
                    if (value.get() == 'a') {
                        aborted++;
                    } else {
                        committed++;
                    }
                    if (value.getLong() != record.offset() || record.offset() <= last) {
                        throw new IllegalStateException("wrong record at " + record.offset());
                    }
                    last = record.offset();
                }
            }
        }
        System.out.println(isolation + " " + committed + " " + aborted);
    }

    public static void main(String[] args) throws InterruptedException, ExecutionException {
        read(args[0], "read_uncommitted");
        read(args[0], "read_committed");
        Map<String, OffsetSpec> specs = Map.of("earliest", OffsetSpec.earliest(),
                "local", OffsetSpec.earliestLocal(), "tiered", OffsetSpec.latestTiered(),
                "pending", OffsetSpec.earliestPendingUpload(), "time", OffsetSpec.forTimestamp(1));
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            for (Map.Entry<String, OffsetSpec> spec : specs.entrySet()) {
                long offset = admin.listOffsets(Map.of(PARTITION, spec.getValue()))
                        .partitionResult(PARTITION).get().offset();
                System.out.println(spec.getKey() + " " + offset);
            }
        }
    }
}
