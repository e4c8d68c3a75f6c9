import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.ObjectSerializationCache;
import org.apache.kafka.common.utils.internals.BufferSupplier;
import org.apache.kafka.common.utils.internals.LogContext;
import org.apache.kafka.image.MetadataDelta;
import org.apache.kafka.image.MetadataImage;
import org.apache.kafka.image.loader.LoaderManifest;
import org.apache.kafka.image.loader.MetadataLoader;
import org.apache.kafka.image.publisher.MetadataPublisher;
import org.apache.kafka.image.writer.ImageWriterOptions;
import org.apache.kafka.image.writer.RecordListWriter;
import org.apache.kafka.metadata.MetadataRecordSerde;
import org.apache.kafka.server.common.MetadataVersion;
import org.apache.kafka.snapshot.FileRawSnapshotReader;
import org.apache.kafka.snapshot.RecordsSnapshotReader;
import org.apache.kafka.snapshot.Snapshots;

/**
 * Loads snapshots with Kafka's own loader. For each further snapshot it prints a line: its level,
 * whether its image equals what Kafka makes of the first at that level, and Kafka's losses.
 */
public final class MetadataImages {
    private static final int MOST_BATCH_BYTES = 8 << 20;

    private MetadataImages() {
    }

    /** Takes the paths of the original snapshot and of its rewritten forms. */
    public static void main(String[] args) throws Exception {
        MetadataImage original = load(Path.of(args[0]));
        for (String path : List.of(args).subList(1, args.length)) {
            MetadataImage image = load(Path.of(path));
            MetadataVersion level = image.features().metadataVersionOrThrow();
            TreeSet<String> losses = new TreeSet<>();
            boolean same = level == original.features().metadataVersionOrThrow();
            MetadataImage expected = same ? original : downgrade(original, level, losses);
            List<String> cells = new ArrayList<>(losses);
            cells.add(0, level.featureLevel() + "\t" + expected.equals(image));
            System.out.println(String.join("\t", cells));
        }
    }

    private static MetadataImage downgrade(
            MetadataImage image, MetadataVersion level, TreeSet<String> losses) {
        RecordListWriter writer = new RecordListWriter();
        image.write(writer, new ImageWriterOptions.Builder(level)
                .setEligibleLeaderReplicasEnabled(level.isElrSupported())
                .setLossHandler(loss -> losses.add(loss.loss()))
                .build());
        MetadataDelta delta = new MetadataDelta.Builder().setImage(MetadataImage.EMPTY).build();
        MetadataRecordSerde serde = MetadataRecordSerde.INSTANCE;
        for (var record : writer.records()) {
            var cache = new ObjectSerializationCache();
            var bytes = ByteBuffer.allocate(serde.recordSize(record, cache));
            var access = new ByteBufferAccessor(bytes);
            serde.write(record, cache, access);
            bytes.flip();
            delta.replay(serde.read(access, bytes.remaining()).message());
        }
        return delta.apply(image.provenance());
    }

    private static MetadataImage load(Path path) throws Exception {
        CompletableFuture<MetadataImage> result = new CompletableFuture<>();
        var id = Snapshots.parse(path).orElseThrow().snapshotId();
        MetadataLoader loader = new MetadataLoader.Builder()
                .setHighWaterMarkAccessor(() -> OptionalLong.of(id.offset()))
                .setFaultHandler((message, cause) -> {
                    RuntimeException fault = new IllegalStateException(message, cause);
                    result.completeExceptionally(fault);
                    return fault;
                })
                .build();
        try {
            loader.handleLoadSnapshot(RecordsSnapshotReader.of(
                    FileRawSnapshotReader.open(path.getParent(), id), MetadataRecordSerde.INSTANCE,
                    BufferSupplier.NO_CACHING, MOST_BATCH_BYTES, true, new LogContext()));
            loader.installPublishers(List.of(new Keeper(result)));
            return result.get();
        } finally {
            loader.close();
        }
    }

    private record Keeper(CompletableFuture<MetadataImage> result) implements MetadataPublisher {
        @Override
        public String name() {
            return "keeper";
        }

        @Override
        public void onMetadataUpdate(MetadataDelta delta, MetadataImage image, LoaderManifest how) {
            result.complete(image);
        }

        @Override
        public void close() {
            result.cancel(false);
        }
    }
}
