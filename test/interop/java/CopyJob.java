import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * CopyJob BOOTSTRAP NAME copies topic "input" to topic NAME exactly once, until it is killed. It
 * follows transaction version 2 and the consumer protocol, and aborts every fifth transaction.
 */
public final class CopyJob {
    private CopyJob() {
    }

    public static void main(String[] args) {
        Map<String, Object> common = Map.of("bootstrap.servers", args[0],
                "reconnect.backoff.max.ms", 100, "retry.backoff.ms", 20,
                "retry.backoff.max.ms", 100);
        Map<String, Object> writing = new HashMap<>(common);
        writing.put("transactional.id", args[1]);
        Map<String, Object> reading = new HashMap<>(common);
        reading.putAll(Map.of("group.id", args[1], "group.protocol", "consumer",
                "auto.offset.reset", "earliest", "enable.auto.commit", false,
                "max.poll.records", 3));
        var bytes = new ByteArraySerializer();
        var same = new ByteArrayDeserializer();
        while (true) {
            try (var producer = new KafkaProducer<>(writing, bytes, bytes);
                    var consumer = new KafkaConsumer<>(reading, same, same)) {
                copy(consumer, producer, args[1]);
            } catch (KafkaException e) {
                System.out.println("starts over: " + e + ": " + e.getCause());
            }
        }
    }

    private static void copy(KafkaConsumer<byte[], byte[]> consumer,
            KafkaProducer<byte[], byte[]> producer, String topic) {
        producer.initTransactions();
        consumer.subscribe(List.of("input"));
        for (int round = 1; true; round++) {
            var records = consumer.poll(Duration.ofMillis(100));
            if (records.isEmpty()) {
                continue;
            }
            producer.beginTransaction();
            for (var record : records) {
                producer.send(
                        new ProducerRecord<>(topic, record.partition(), null, record.value()));
            }
            producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            if (round % 5 != 0) {
                producer.commitTransaction();
                System.out.println("committed");
                continue;
            }
            producer.flush();
            producer.abortTransaction();
            for (var partition : records.partitions()) {
                consumer.seek(partition, records.records(partition).get(0).offset());
            }
        }
    }
}
