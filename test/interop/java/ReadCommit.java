import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.kafka.server.log.remote.metadata.storage.serialization.RemoteLogMetadataSerde;
import org.apache.kafka.server.log.remote.storage.RemoteLogSegmentMetadata;

/** Prints the record in a tier's commit, as Kafka decodes it. Argument: FILE. */
public final class ReadCommit {
    private static final int TRAILER_BYTES = 64;

    private ReadCommit() {
    }

    public static void main(String[] args) throws IOException {
        byte[] commit = Files.readAllBytes(Path.of(args[0]));
        RemoteLogSegmentMetadata segment = (RemoteLogSegmentMetadata) new RemoteLogMetadataSerde()
                .deserialize(Arrays.copyOf(commit, commit.length - TRAILER_BYTES));
        System.out.println(segment.topicIdPartition().topicPartition() + " "
                + segment.startOffset() + " " + segment.endOffset() + " " + segment.state() + " "
                + segment.isTxnIdxEmpty());
    }
}
