import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A producer with its default settings, which sends keyed records of 200 bytes. */
final class Producers {
    private static final int VALUE_BYTES = 192;
    private static final double NANOS_PER_SECOND = 1e9;
    private static final double NANOS_PER_MILLI = 1e6;
    private static final int SENDS_PER_LOOK_AT_CLOCK = 1000;

    private final KafkaProducer<byte[], byte[]> producer;
    private final String topic;
    private final byte[] value = new byte[VALUE_BYTES];
    private final AtomicLong acknowledged = new AtomicLong();
    private long sent;

    private Producers(String address, String topic) {
        this.producer = new KafkaProducer<>(Map.of("bootstrap.servers", address),
                new ByteArraySerializer(), new ByteArraySerializer());
        this.topic = topic;
        new Random(1).nextBytes(value);
        producer.partitionsFor(topic);
    }

    /** Sends as fast as it can. Returns the records that were acknowledged in a second. */
    static double rate(String address, String topic, double seconds) {
        Producers self = new Producers(address, topic);
        long start = System.nanoTime();
        while (System.nanoTime() - start < seconds * NANOS_PER_SECOND) {
            for (int i = 0; i < SENDS_PER_LOOK_AT_CLOCK; i++) {
                self.send(() -> { });
            }
        }
        return self.sent * NANOS_PER_SECOND / (self.finish() - start);
    }

    /** Sends at a fixed rate. Returns the median wait for an answer, in milliseconds. */
    static double medianWait(String address, String topic, double seconds, int perSecond) {
        Producers self = new Producers(address, topic);
        long[] waits = new long[(int) (seconds * perSecond)];
        long start = System.nanoTime();
        for (int i = 0; i < waits.length; i++) {
            LockSupport.parkNanos(
                    start + (long) (i * NANOS_PER_SECOND / perSecond) - System.nanoTime());
            int index = i;
            long sentAt = System.nanoTime();
            self.send(() -> waits[index] = System.nanoTime() - sentAt);
        }
        self.finish();
        Arrays.sort(waits);
        return waits[waits.length / 2] / NANOS_PER_MILLI;
    }

    private void send(Runnable answered) {
        byte[] key = ByteBuffer.allocate(Long.BYTES).putLong(sent++).array();
        producer.send(new ProducerRecord<>(topic, key, value), (metadata, error) -> {
            answered.run();
            if (error == null) {
                acknowledged.incrementAndGet();
            }
        });
    }

    /** Returns the time of the last answer. */
    private long finish() {
        producer.flush();
        long end = System.nanoTime();
        producer.close();
        Turns.check(acknowledged.get() == sent, "a record was refused");
        return end;
    }
}
