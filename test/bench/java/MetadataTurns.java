import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import org.apache.kafka.common.metadata.PartitionChangeRecord;
import org.apache.kafka.common.metadata.PartitionRecord;
import org.apache.kafka.common.utils.internals.BufferSupplier;
import org.apache.kafka.common.utils.internals.LogContext;
import org.apache.kafka.image.MetadataDelta;
import org.apache.kafka.image.MetadataImage;
import org.apache.kafka.image.MetadataProvenance;
import org.apache.kafka.image.TopicImage;
import org.apache.kafka.metadata.MetadataRecordSerde;
import org.apache.kafka.snapshot.FileRawSnapshotReader;
import org.apache.kafka.snapshot.RecordsSnapshotReader;
import org.apache.kafka.snapshot.Snapshots;

/** Loads the snapshot that librepl loads, and changes one partition of the image at a time. */
final class MetadataTurns {
    private static final int MOST_BATCH_BYTES = 8 << 20;
    private static final int BROKERS = 30;
    private static final int CHANGES = 65536;

    private MetadataImage image = MetadataImage.EMPTY;
    private long partitionCount;

    double loadMillis(Path snapshot) {
        unload();
        var id = Snapshots.parse(snapshot).orElseThrow().snapshotId();
        long partitionRecords = 0;
        long start = System.nanoTime();
        MetadataDelta delta = new MetadataDelta.Builder().setImage(image).build();
        try (var reader = RecordsSnapshotReader.of(
                FileRawSnapshotReader.open(snapshot.getParent(), id), MetadataRecordSerde.INSTANCE,
                BufferSupplier.create(), MOST_BATCH_BYTES, true, new LogContext())) {
            while (reader.hasNext()) {
                for (var record : reader.next()) {
                    delta.replay(record.message());
                    partitionRecords += record.message() instanceof PartitionRecord ? 1 : 0;
                }
            }
        }
        delta.finishSnapshot();
        image = delta.apply(MetadataProvenance.EMPTY);
        long nanos = System.nanoTime() - start;
        partitionCount = topics().stream().mapToLong(topic -> topic.partitions().size()).sum();
        Turns.check(partitionCount > 0 && partitionCount == partitionRecords, "partitions");
        return nanos / 1e6;
    }

    /** What stays on the heap after a full collection. */
    double bytesPerPartition(Path snapshot) {
        unload();
        long before = liveBytes();
        loadMillis(snapshot);
        return (double) (liveBytes() - before) / partitionCount;
    }

    /** The mean over at least so many seconds, changing one partition or random ones. */
    double deltaNanos(double seconds, boolean isRandom) {
        PartitionChangeRecord[] changes = pickChanges();
        long epochsBefore = sumOfEpochs();
        int count = 0;
        long start = System.nanoTime();
        long nanos;
        do {
            // The clock is read seldom, as it costs a good part of a quick change.
            for (int end = count + count / 4 + 1; count < end; count++) {
                MetadataDelta delta = new MetadataDelta.Builder().setImage(image).build();
                delta.replay(changes[isRandom ? count % CHANGES : 0]);
                image = delta.apply(MetadataProvenance.EMPTY);
            }
            nanos = System.nanoTime() - start;
        } while (nanos < seconds * 1e9);
        Turns.check(sumOfEpochs() == epochsBefore + count, "partition epochs");
        return (double) nanos / count;
    }

    private void unload() {
        image = MetadataImage.EMPTY;
        System.gc();
    }

    private static long liveBytes() {
        System.gc();
        return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
    }

    private List<TopicImage> topics() {
        return List.copyOf(image.topics().topicsById().values());
    }

    private PartitionChangeRecord[] pickChanges() {
        List<TopicImage> topics = topics();
        Random random = new Random(1);
        var changes = new PartitionChangeRecord[CHANGES];
        for (int i = 0; i < CHANGES; i++) {
            TopicImage topic = topics.get(random.nextInt(topics.size()));
            changes[i] = new PartitionChangeRecord().setTopicId(topic.id())
                    .setPartitionId(random.nextInt(topic.partitions().size()))
                    .setLeader(i % BROKERS);
        }
        return changes;
    }

    private long sumOfEpochs() {
        return topics().stream().flatMap(topic -> topic.partitions().values().stream())
                .mapToLong(partition -> partition.partitionEpoch).sum();
    }
}
