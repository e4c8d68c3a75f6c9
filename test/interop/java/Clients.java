import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Kafka's own clients against a server. Usage: Clients ADDRESS codecs|groups TOPIC.
 *
 * <p>codecs sends records to one partition per codec and reads them back. groups reads with a
 * group id in three ways, and commits a transaction.
 */
public final class Clients {
    private static final List<String> CODECS = List.of("none", "gzip", "snappy", "lz4", "zstd");
    private static final int ROUNDS = 3;
    private static final int RECORDS_PER_ROUND = 20;
    private static final Duration PATIENCE = Duration.ofMinutes(4);

    private final String address;
    private final String topic;

    private Clients(String address, String topic) {
        this.address = address;
        this.topic = topic;
    }

    public static void main(String[] args) throws ExecutionException, InterruptedException {
        Clients clients = new Clients(args[0], args[2]);
        if ("codecs".equals(args[1])) {
            clients.codecs();
        } else {
            clients.groups();
        }
    }

    private Map<String, Object> config(Map<String, Object> own) {
        Map<String, Object> all = new HashMap<>(own);
        all.put("bootstrap.servers", address);
        return all;
    }

    private KafkaProducer<String, String> producer(Map<String, Object> own) {
        return new KafkaProducer<>(config(own), new StringSerializer(), new StringSerializer());
    }

    private KafkaConsumer<String, String> consumer(Map<String, Object> own) {
        return new KafkaConsumer<>(config(own), new StringDeserializer(), new StringDeserializer());
    }

    private void produceRound(int partition, int round)
            throws ExecutionException, InterruptedException {
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        try (var producer = producer(Map.of("compression.type", CODECS.get(partition)))) {
            for (int i = 0; i < RECORDS_PER_ROUND; i++) {
                String value = (round * RECORDS_PER_ROUND + i) + " " + "x".repeat(200);
                sent.add(producer.send(new ProducerRecord<>(topic, partition, null, value)));
            }
        }
        for (Future<RecordMetadata> result : sent) {
            result.get();
        }
    }

    private void codecs() throws ExecutionException, InterruptedException {
        try (var consumer = consumer(Map.of("auto.offset.reset", "earliest"))) {
            consumer.assign(consumer.partitionsFor(topic).stream()
                    .map(info -> new TopicPartition(topic, info.partition())).toList());
            for (int round = 0; round < ROUNDS; round++) {
                for (int partition = 0; partition < CODECS.size(); partition++) {
                    produceRound(partition, round);
                }
                for (int left = CODECS.size() * RECORDS_PER_ROUND; left > 0;) {
                    for (ConsumerRecord<String, String> got : consumer.poll(PATIENCE)) {
                        System.out.printf("%d %d %s%n", got.partition(), got.offset(), got.value());
                        left--;
                    }
                }
            }
        }
    }

    private void tryConsumer(String name, Map<String, Object> own, boolean assigns, boolean seeks) {
        TopicPartition first = new TopicPartition(topic, 0);
        String outcome;
        try (var consumer = consumer(own)) {
            if (assigns) {
                consumer.assign(List.of(first));
            } else {
                consumer.subscribe(List.of(topic));
            }
            if (seeks) {
                consumer.seekToBeginning(List.of(first));
            }
            outcome = "read " + consumer.poll(PATIENCE).count();
        } catch (KafkaException e) {
            outcome = e.getClass().getSimpleName();
        }
        System.out.println(name + ": " + outcome);
    }

    private void groups() throws ExecutionException, InterruptedException {
        Map<String, Object> manual = Map.of(
                "group.id", "g", "enable.auto.commit", false, "auto.offset.reset", "earliest");
        tryConsumer("assign and seek", manual, true, true);
        tryConsumer("assign", manual, true, false);
        tryConsumer("group", Map.of("group.id", "g", "auto.offset.reset", "earliest"),
                false, false);
        try (var producer = producer(Map.of("transactional.id", "x"))) {
            producer.initTransactions();
            producer.beginTransaction();
            var sent = producer.send(new ProducerRecord<>(topic, 0, null, null));
            producer.commitTransaction();
            System.out.println("transaction: at " + sent.get().offset());
        }
        try (Admin admin = Admin.create(config(Map.of()))) {
            TopicPartition first = new TopicPartition(topic, 0);
            var deleted = admin.deleteRecords(Map.of(first, RecordsToDelete.beforeOffset(1)));
            System.out.println("start: " + deleted.lowWatermarks().get(first).get().lowWatermark());
        }
    }
}
