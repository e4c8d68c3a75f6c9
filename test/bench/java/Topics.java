import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.TopicPartition;

/** Makes and moves topics. Replicas are broker ids with commas between them, the leader first. */
final class Topics {
    private static final int TIMEOUT_MS = 240_000;
    private static final Map<String, Admin> ADMINS = new HashMap<>();

    private Topics() {
    }

    /** The setting has the form name=value. Returns the number of partitions. */
    static int create(String address, String topic, int partitions, String replicas, String setting)
            throws Exception {
        Map<Integer, List<Integer>> places = new HashMap<>();
        for (int partition = 0; partition < partitions; partition++) {
            places.put(partition, ids(replicas));
        }
        String[] pair = setting.split("=");
        NewTopic wanted = new NewTopic(topic, places).configs(Map.of(pair[0], pair[1]));
        admin(address).createTopics(List.of(wanted)).all().get();
        return partitions;
    }

    /** Starts a reassignment. Returns the number of partitions. */
    static int assign(String address, String topic, int partitions, String replicas)
            throws Exception {
        Map<TopicPartition, Optional<NewPartitionReassignment>> moves = new HashMap<>();
        for (int partition = 0; partition < partitions; partition++) {
            moves.put(new TopicPartition(topic, partition),
                    Optional.of(new NewPartitionReassignment(ids(replicas))));
        }
        admin(address).alterPartitionReassignments(moves).all().get();
        return partitions;
    }

    /** The number of partitions whose reassignment has not ended. */
    static int moving(String address) throws Exception {
        return admin(address).listPartitionReassignments().reassignments().get().size();
    }

    private static List<Integer> ids(String replicas) {
        return Arrays.stream(replicas.split(",")).map(Integer::valueOf).toList();
    }

    private static Admin admin(String address) {
        return ADMINS.computeIfAbsent(address, key -> Admin.create(Map.of(
                "bootstrap.servers", key,
                "request.timeout.ms", TIMEOUT_MS,
                "default.api.timeout.ms", TIMEOUT_MS)));
    }
}
