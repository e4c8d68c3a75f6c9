import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.server.util.KafkaScheduler;
import org.apache.kafka.storage.internals.log.LogConfig;
import org.apache.kafka.storage.internals.log.LogDirFailureChannel;
import org.apache.kafka.storage.internals.log.ProducerStateManagerConfig;
import org.apache.kafka.storage.internals.log.UnifiedLog;
import org.apache.kafka.storage.log.metrics.BrokerTopicStats;

/** Appends and recovery, on the files that the C benchmarks leave in their scratch directory. */
final class LogTurns {
    private static final int DAY_MS = 86_400_000;
    private static final String SEGMENT = "00000000000000000000";

    private final KafkaScheduler scheduler = new KafkaScheduler(1, true);
    private final BrokerTopicStats stats = new BrokerTopicStats();

    LogTurns() {
        scheduler.startup();
    }

    /** In MB/s. A broker takes one batch a partition from a request, so each gets a call. */
    double appendRate(Path scratch) throws Exception {
        List<MemoryRecords> batches = split(Files.readAllBytes(scratch.resolve("call")));
        long callCount = Long.parseLong(Files.readString(scratch.resolve("call-count")));
        long records = batches.size() * (batches.get(0).firstBatch().lastOffset() + 1);
        Path home = Files.createDirectory(scratch.resolve("kafka-0"));
        UnifiedLog log = open(home, true);
        long start = System.nanoTime();
        for (long call = 0; call < callCount; call++) {
            for (MemoryRecords batch : batches) {
                // The last append stamped its offset here.
                batch.buffer().putLong(0, 0);
                log.appendAsLeader(batch, 0);
            }
        }
        long nanos = System.nanoTime() - start;
        long bytes = callCount * Files.size(scratch.resolve("call"));
        Turns.check(log.logEndOffset() == callCount * records, "end offset");
        Turns.check(Files.size(home.resolve(SEGMENT + ".log")) == bytes, "segment size");
        discard(log, home);
        return 1e3 * bytes / nanos;
    }

    /** In MB/s. */
    double recoveryRate(Path scratch) throws Exception {
        Path home = Files.createDirectory(scratch.resolve("kafka-0"));
        Path segment = Files.createLink(home.resolve(SEGMENT + ".log"), scratch.resolve("segment"));
        // Without index files Kafka would scan the segment twice.
        Files.createFile(home.resolve(SEGMENT + ".index"));
        Files.createFile(home.resolve(SEGMENT + ".timeindex"));
        long bytes = Files.size(segment);
        long start = System.nanoTime();
        UnifiedLog log = open(home, false);
        long nanos = System.nanoTime() - start;
        var first = log.activeSegment().log().batches().iterator().next();
        Turns.check(log.logEndOffset() == bytes / first.sizeInBytes() * (first.lastOffset() + 1),
                "end offset");
        Turns.check(log.activeSegment().offsetIndex().entries() > 0, "index");
        discard(log, home);
        return 1e3 * bytes / nanos;
    }

    private static List<MemoryRecords> split(byte[] data) {
        List<MemoryRecords> batches = new ArrayList<>();
        int at = 0;
        for (var batch : MemoryRecords.readableRecords(ByteBuffer.wrap(data)).batches()) {
            var own = ByteBuffer.wrap(data, at, batch.sizeInBytes()).slice();
            batches.add(MemoryRecords.readableRecords(own));
            at += batch.sizeInBytes();
        }
        return batches;
    }

    private UnifiedLog open(Path home, boolean wasClean) throws IOException {
        return UnifiedLog.create(home.toFile(), new LogConfig(Map.of()), 0, 0, scheduler, stats,
                Time.SYSTEM, DAY_MS, new ProducerStateManagerConfig(DAY_MS, false), DAY_MS,
                new LogDirFailureChannel(1), wasClean, Optional.empty());
    }

    private void discard(UnifiedLog log, Path home) throws Exception {
        // Waits for the epoch checkpoint, which is written in the background.
        scheduler.shutdown();
        scheduler.startup();
        log.delete();
        Utils.delete(home.toFile());
    }
}
