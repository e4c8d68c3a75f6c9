import java.util.Map;

import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Writes transactions back to back over partitions 0 and 1, and aborts the odd ones. Each value is
 * "java-" and its transaction's number. Arguments: SERVERS TOPIC COUNT
 */
public final class Transactions {
    private static final int RECORDS_EACH = 6;

    private Transactions() {
    }

    public static void main(String[] args) {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", args[0],
            "transactional.id", "java",
            "batch.size", 0);
        try (KafkaProducer<String, String> producer =
                 new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            for (int number = 0; number < Integer.parseInt(args[2]); number++) {
                producer.beginTransaction();
                for (int i = 0; i < RECORDS_EACH; i++) {
                    producer.send(new ProducerRecord<>(args[1], i % 2, null, "java-" + number));
                }
                producer.flush();
                if (number % 2 == 0) {
                    producer.commitTransaction();
                } else {
                    producer.abortTransaction();
                }
            }
        }
    }
}
