import java.lang.reflect.Field;
import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.utils.internals.BufferSupplier;
import org.apache.kafka.common.utils.internals.LogContext;
import org.apache.kafka.controller.QuorumController;
import org.apache.kafka.controller.QuorumFeatures;
import org.apache.kafka.image.MetadataDelta;
import org.apache.kafka.image.MetadataImage;
import org.apache.kafka.image.loader.LoaderManifest;
import org.apache.kafka.image.loader.MetadataLoader;
import org.apache.kafka.image.publisher.MetadataPublisher;
import org.apache.kafka.image.writer.ImageWriterOptions;
import org.apache.kafka.image.writer.RecordListWriter;
import org.apache.kafka.metadata.MetadataRecordSerde;
import org.apache.kafka.metadata.PartitionRegistration;
import org.apache.kafka.metadata.bootstrap.BootstrapMetadata;
import org.apache.kafka.raft.LeaderAndEpoch;
import org.apache.kafka.raft.RaftClient;
import org.apache.kafka.raft.internals.RecordsBatchReader;
import org.apache.kafka.server.common.ApiMessageAndVersion;
import org.apache.kafka.server.common.KRaftVersion;
import org.apache.kafka.server.common.MetadataVersion;
import org.apache.kafka.server.common.OffsetAndEpoch;
import org.apache.kafka.server.fault.FaultHandler;
import org.apache.kafka.snapshot.FileRawSnapshotReader;
import org.apache.kafka.snapshot.RecordsSnapshotReader;
import org.apache.kafka.snapshot.Snapshots;
import org.apache.kafka.storage.internals.log.LogConfig;

/**
 * Replays metadata log directories in a standby QuorumController, and in the loader that every
 * Java node has. Prints tab-separated lines that start with the directory's position among the
 * arguments: "fault TEXT", "partition NAME INDEX STATE..." as the controller has it, and "done".
 */
public final class ControllerReplay {
    private static final int MOST_BATCH_BYTES = 8 << 20;

    private final List<String> faults = new CopyOnWriteArrayList<>();
    private final List<RaftClient.Listener<ApiMessageAndVersion>> listeners = new ArrayList<>();

    private ControllerReplay() {
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < args.length; i++) {
            ControllerReplay replay = new ControllerReplay();
            for (String line : replay.run(Path.of(args[i]))) {
                System.out.println(i + "\t" + line);
            }
        }
    }

    private RuntimeException fault(String message, Throwable cause) {
        StringBuilder text = new StringBuilder(message);
        for (Throwable inner = cause; inner != null; inner = inner.getCause()) {
            text.append(": ").append(inner);
        }
        faults.add("fault\t" + text.toString().replaceAll("\\s", " "));
        return new IllegalStateException(message, cause);
    }

    /** A quorum in which this node never leads. */
    @SuppressWarnings("unchecked")
    private RaftClient<ApiMessageAndVersion> raftClient() {
        return (RaftClient<ApiMessageAndVersion>) Proxy.newProxyInstance(
                getClass().getClassLoader(), new Class<?>[] {RaftClient.class},
                (proxy, method, words) -> switch (method.getName()) {
                    case "register" -> listeners.add(
                            (RaftClient.Listener<ApiMessageAndVersion>) words[0]);
                    case "leaderAndEpoch" -> LeaderAndEpoch.UNKNOWN;
                    case "kraftVersion" -> KRaftVersion.KRAFT_VERSION_0;
                    default -> null;
                });
    }

    private List<String> run(Path directory) throws Exception {
        FaultHandler handler = this::fault;
        QuorumController controller = new QuorumController.Builder(0, "cluster")
                .setRaftClient(raftClient())
                .setQuorumFeatures(new QuorumFeatures(
                        0, QuorumFeatures.defaultSupportedFeatureMap(false), List.of(0)))
                .setBootstrapMetadata(
                        BootstrapMetadata.fromVersion(MetadataVersion.LATEST_PRODUCTION, "unused"))
                .setFatalFaultHandler(handler)
                .setNonFatalFaultHandler(handler)
                .build();
        MetadataLoader loader = new MetadataLoader.Builder()
                .setHighWaterMarkAccessor(() -> OptionalLong.of(0))
                .setFaultHandler(handler)
                .build();
        List<String> lines = new ArrayList<>();
        try {
            listeners.add(loader);
            Checker checker = new Checker();
            loader.installPublishers(List.of(checker)).get();
            feed(directory);
            CompletableFuture<Void> idle = new CompletableFuture<>();
            controller.appendControlEvent("idle", () -> idle.complete(null));
            idle.get();
            loader.removeAndClosePublisher(checker).get();
            checker.writeSnapshot();
            describe(controller, lines);
        } catch (Exception failure) {
            fault("cannot read " + directory, failure);
        } finally {
            controller.close();
            loader.close();
        }
        lines.addAll(faults);
        lines.add("done");
        return lines;
    }

    private static List<Path> files(Path directory, String suffix) throws Exception {
        try (Stream<Path> all = Files.list(directory)) {
            return all.filter(path -> path.toString().endsWith(suffix))
                    .sorted(Comparator.comparing(Path::toString)).toList();
        }
    }

    /** Starts as early as the files allow, so that as many records as possible are replayed. */
    private void feed(Path directory) throws Exception {
        List<Path> segments = files(directory, ".log");
        long start = segments.isEmpty() ? 1
                : Long.parseLong(segments.get(0).getFileName().toString().substring(0, 20));
        long next = start == 0 ? 0 : loadSnapshot(directory, start);
        for (Path segment : segments) {
            ByteBuffer bytes = ByteBuffer.wrap(Files.readAllBytes(segment));
            int position = 0;
            for (var batch : MemoryRecords.readableRecords(bytes.duplicate()).batches()) {
                ByteBuffer one = bytes.slice(position, batch.sizeInBytes());
                position += batch.sizeInBytes();
                if (batch.lastOffset() < next) {
                    continue;
                }
                if (batch.baseOffset() != next || batch.sizeInBytes() > MOST_BATCH_BYTES) {
                    throw new IllegalStateException("no batch that Kafka takes starts at " + next);
                }
                for (var listener : listeners) {
                    listener.handleCommit(RecordsBatchReader.of(next,
                            MemoryRecords.readableRecords(one.duplicate()),
                            MetadataRecordSerde.INSTANCE, BufferSupplier.NO_CACHING,
                            MOST_BATCH_BYTES, reader -> { }, true, new LogContext()));
                }
                next = batch.nextOffset();
            }
        }
    }

    private long loadSnapshot(Path directory, long least) throws Exception {
        for (Path path : files(directory, ".checkpoint")) {
            OffsetAndEpoch id = Snapshots.parse(path).orElseThrow().snapshotId();
            if (id.offset() < least) {
                continue;
            }
            for (var listener : listeners) {
                listener.handleLoadSnapshot(RecordsSnapshotReader.of(
                        FileRawSnapshotReader.open(directory, id), MetadataRecordSerde.INSTANCE,
                        BufferSupplier.NO_CACHING, MOST_BATCH_BYTES, true, new LogContext()));
            }
            return id.offset();
        }
        throw new IllegalStateException("no snapshot reaches the start of the log");
    }

    private static Object member(Object owner, String name) throws ReflectiveOperationException {
        Field field = owner.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return field.get(owner);
    }

    private static void describe(QuorumController controller, List<String> lines)
            throws ReflectiveOperationException {
        var topics = (Map<?, ?>) member(member(controller, "replicationControl"), "topics");
        for (Object topic : topics.values()) {
            for (var entry : ((Map<?, ?>) member(topic, "parts")).entrySet()) {
                var p = (PartitionRegistration) entry.getValue();
                List<Object> state = List.of(p.leader, p.leaderEpoch, p.partitionEpoch,
                        Arrays.toString(p.replicas), Arrays.toString(p.isr),
                        Arrays.toString(p.elr));
                lines.add(String.join("\t", "partition", (String) member(topic, "name"),
                        entry.getKey().toString(), state.toString()));
            }
        }
    }

    /** Does what a broker does with each image, and what would fail there. */
    private static final class Checker implements MetadataPublisher {
        private MetadataImage latest = MetadataImage.EMPTY;

        @Override
        public String name() {
            return "checker";
        }

        @Override
        public void onMetadataUpdate(MetadataDelta delta, MetadataImage image, LoaderManifest how) {
            if (delta.configsDelta() != null) {
                for (ConfigResource resource : delta.configsDelta().changes().keySet()) {
                    if (resource.type() == ConfigResource.Type.TOPIC) {
                        LogConfig.validate(image.configs().configMapForResource(resource));
                    }
                }
            }
            latest = image;
            if (delta.featuresDelta() != null) {
                writeSnapshot();
            }
        }

        /** Fails on anything that the level of metadata.version cannot hold. */
        void writeSnapshot() {
            latest.write(new RecordListWriter(), new ImageWriterOptions.Builder(latest).build());
        }

        @Override
        public void close() {
        }
    }
}
