import java.io.BufferedOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Prints what Kafka's consumer returns, at each isolation level in turn, in the format of
 * read_partitions.c. Arguments: SERVERS TOPIC:PARTITION:FROM...
 */
public final class ReadPartitions {
    private static final long LATEST = -1;
    private static final long EARLIEST = -2;

    private ReadPartitions() {
    }

    private static String hex(byte[] data) {
        return data == null ? " null" : " x" + HexFormat.of().formatHex(data);
    }

    private static void print(PrintStream out, ConsumerRecord<byte[], byte[]> record) {
        out.print(record.offset() + " " + record.timestamp());
        out.print(hex(record.key()) + hex(record.value()));
        for (Header header : record.headers()) {
            out.print(hex(header.key().getBytes(StandardCharsets.UTF_8)) + hex(header.value()));
        }
        out.println();
    }

    private static void read(PrintStream out, KafkaConsumer<byte[], byte[]> consumer,
                             String range) {
        String[] words = range.split(":");
        TopicPartition partition = new TopicPartition(words[0], Integer.parseInt(words[1]));
        List<TopicPartition> only = List.of(partition);
        long from = Long.parseLong(words[2]);
        consumer.assign(only);
        long end = consumer.endOffsets(only).get(partition);
        if (from == EARLIEST) {
            consumer.seekToBeginning(only);
        } else if (from == LATEST) {
            consumer.seekToEnd(only);
        } else {
            consumer.seek(partition, from);
        }
        out.println("range " + range);
        while (consumer.position(partition) < end) {
            consumer.poll(Duration.ofMillis(5)).forEach(record -> print(out, record));
        }
        out.println("position " + consumer.position(partition));
    }

    public static void main(String[] args) {
        PrintStream out =
            new PrintStream(new BufferedOutputStream(System.out), false, StandardCharsets.UTF_8);
        for (String isolation : List.of("read_uncommitted", "read_committed")) {
            Map<String, Object> settings = Map.of(
                "bootstrap.servers", args[0],
                "isolation.level", isolation,
                "auto.offset.reset", "none",
                "fetch.max.wait.ms", 5);
            try (KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(
                     settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
                for (int i = 1; i < args.length; i++) {
                    read(out, consumer, args[i]);
                }
            }
        }
        out.flush();
    }
}
