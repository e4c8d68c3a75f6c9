import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Producers with their default settings, each of which commits one record at a time. */
final class TransactionTurns {
    private static final int VALUE_BYTES = 200;
    private static final double NANOS_PER_SECOND = 1e9;

    private TransactionTurns() {
    }

    /** Returns the transactions that were committed in a second. */
    static double rate(String address, String topic, int count, double seconds) throws Exception {
        List<Callable<Double>> turns = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            var producer = new KafkaProducer<>(
                    Map.of("bootstrap.servers", address, "transactional.id", "bench-" + i),
                    new ByteArraySerializer(), new ByteArraySerializer());
            producer.initTransactions();
            commitOne(producer, topic);
            turns.add(() -> rateOf(producer, topic, seconds));
        }
        var threads = Executors.newFixedThreadPool(count);
        double rate = 0;
        for (var turn : threads.invokeAll(turns)) {
            rate += turn.get();
        }
        threads.shutdown();
        return rate;
    }

    private static void commitOne(KafkaProducer<byte[], byte[]> producer, String topic) {
        producer.beginTransaction();
        producer.send(new ProducerRecord<>(topic, new byte[VALUE_BYTES]));
        producer.commitTransaction();
    }

    private static double rateOf(
            KafkaProducer<byte[], byte[]> producer, String topic, double seconds) {
        try (producer) {
            long start = System.nanoTime();
            long committed = 0;
            for (; System.nanoTime() - start < seconds * NANOS_PER_SECOND; committed++) {
                commitOne(producer, topic);
            }
            return committed * NANOS_PER_SECOND / (System.nanoTime() - start);
        }
    }
}
