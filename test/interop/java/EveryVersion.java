import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.IOException;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.message.ApiVersionsRequestData;
import org.apache.kafka.common.message.ApiVersionsResponseData;
import org.apache.kafka.common.message.DeleteRecordsRequestData;
import org.apache.kafka.common.message.DeleteRecordsResponseData;
import org.apache.kafka.common.message.FetchRequestData;
import org.apache.kafka.common.message.FetchResponseData;
import org.apache.kafka.common.message.FindCoordinatorRequestData;
import org.apache.kafka.common.message.FindCoordinatorResponseData;
import org.apache.kafka.common.message.InitProducerIdRequestData;
import org.apache.kafka.common.message.InitProducerIdResponseData;
import org.apache.kafka.common.message.JoinGroupResponseData;
import org.apache.kafka.common.message.ListOffsetsRequestData;
import org.apache.kafka.common.message.ListOffsetsResponseData;
import org.apache.kafka.common.message.MetadataRequestData;
import org.apache.kafka.common.message.MetadataResponseData;
import org.apache.kafka.common.message.OffsetForLeaderEpochRequestData;
import org.apache.kafka.common.message.OffsetForLeaderEpochResponseData;
import org.apache.kafka.common.message.ProduceRequestData;
import org.apache.kafka.common.message.ProduceResponseData;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.protocol.types.Schema;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.SimpleRecord;
import org.apache.kafka.common.requests.RequestHeader;
import org.apache.kafka.common.requests.RequestUtils;
import org.apache.kafka.common.requests.ResponseHeader;

/**
 * Sends each request at every version that this Kafka release has, with Kafka's own encoder and
 * decoder, and prints the gist of each answer. Usage: EveryVersion TOPIC PORT...
 *
 * <p>In place of the topic, FILE.json lists requests as {api, since, until, request}, in the form
 * of Kafka's JSON converters, and each answer is printed whole. In a request "#" stands for the
 * version, "@member" for the member id that JoinGroup last gave in its group, "@topic" for the
 * id of the topic that Metadata last described, and "@producer" for the last producer id. A
 * request with the field "awaited" is sent until its answer holds that text.
 */
public final class EveryVersion {
    private static final List<ApiKeys> APIS = List.of(
            ApiKeys.API_VERSIONS, ApiKeys.METADATA, ApiKeys.INIT_PRODUCER_ID, ApiKeys.PRODUCE,
            ApiKeys.FETCH, ApiKeys.LIST_OFFSETS, ApiKeys.OFFSET_FOR_LEADER_EPOCH,
            ApiKeys.DELETE_RECORDS, ApiKeys.FIND_COORDINATOR);
    private static final int TIMEOUT_MS = 240_000;

    private final Socket socket;
    private final String topic;
    private Uuid topicId;
    private int leaderEpoch;
    private ApiKeys api;
    private short version;

    private EveryVersion(Socket socket, String topic) {
        this.socket = socket;
        this.topic = topic;
    }

    public static void main(String[] args) throws IOException, ReflectiveOperationException {
        for (String port : List.of(args).subList(1, args.length)) {
            try (Socket socket = new Socket("127.0.0.1", Integer.parseInt(port))) {
                socket.setSoTimeout(TIMEOUT_MS);
                var client = new EveryVersion(socket, args[0]);
                if (args[0].endsWith(".json")) {
                    client.runScript(port, new File(args[0]));
                } else {
                    client.run(port);
                }
            }
        }
    }

    private void run(String port) throws IOException {
        for (ApiKeys next : APIS) {
            api = next;
            for (version = api.oldestVersion(); version <= api.latestVersion(false); version++) {
                System.out.println(port + " " + api.name + " " + version + " " + ask());
            }
        }
    }

    private void runScript(String port, File script)
            throws IOException, ReflectiveOperationException {
        var json = new ObjectMapper();
        var memberIds = new HashMap<String, String>();
        long producerId = -1;
        for (JsonNode step : json.readTree(script)) {
            api = ApiKeys.valueOf(step.get("api").asText());
            var type = ApiMessageType.fromApiKey(api.id);
            version = (short) Math.max(api.oldestVersion(), step.get("since").asInt());
            int last = Math.min(api.latestVersion(false),
                    step.path("until").asInt(Short.MAX_VALUE));
            for (; version <= last; version++) {
                String text = step.get("request").toString().replace("#", "" + version);
                String group = json.readTree(text).path("groupId").asText();
                var given = json.readTree(text.replace("@topic", "" + topicId)
                        .replace("\"@producer\"", "" + producerId)
                        .replace("@member", memberIds.getOrDefault(group, "none")));
                dropFieldsNotIn(type.requestSchemas()[version], (ObjectNode) given);
                var request = (ApiMessage) converter(type.newRequest())
                        .getMethod("read", JsonNode.class, short.class)
                        .invoke(null, given, version);
                var answer = callUntil(request, step.path("awaited").asText());
                if (answer instanceof JoinGroupResponseData joined && (joined.errorCode() == 0
                        || joined.errorCode() == Errors.MEMBER_ID_REQUIRED.code())) {
                    memberIds.put(group, joined.memberId());
                } else if (answer instanceof InitProducerIdResponseData producer) {
                    producerId = producer.producerId();
                } else if (answer instanceof MetadataResponseData metadata) {
                    metadata.topics().forEach(described -> topicId = described.topicId());
                }
                System.out.println(port + " " + api.name + " " + version + " " + asJson(answer));
            }
        }
    }

    private ApiMessage callUntil(ApiMessage request, String awaited)
            throws IOException, ReflectiveOperationException {
        long deadline = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(TIMEOUT_MS);
        while (true) {
            var answer = call(request, ApiMessageType.fromApiKey(api.id).newResponse());
            if (awaited.isEmpty() || asJson(answer).contains(awaited)) {
                return answer;
            }
            if (System.nanoTime() - deadline > 0) {
                throw new IOException("gave up waiting for " + awaited + " in " + answer);
            }
        }
    }

    private String asJson(ApiMessage answer) throws ReflectiveOperationException {
        return converter(answer).getMethod("write", answer.getClass(), short.class)
                .invoke(null, answer, version).toString();
    }

    private static void dropFieldsNotIn(Schema schema, ObjectNode request) {
        request.properties().removeIf(field ->
                schema.get(field.getKey().replaceAll("([A-Z])", "_$1").toLowerCase()) == null);
    }

    private static Class<?> converter(ApiMessage message) throws ClassNotFoundException {
        return Class.forName(message.getClass().getName() + "JsonConverter");
    }

    private List<Object> ask() throws IOException {
        return switch (api) {
            case API_VERSIONS -> apiVersions();
            case METADATA -> metadata();
            case INIT_PRODUCER_ID -> initProducerId();
            case PRODUCE -> produce();
            case FETCH -> fetch();
            case LIST_OFFSETS -> listOffsets();
            case OFFSET_FOR_LEADER_EPOCH -> epochEnd();
            case DELETE_RECORDS -> deleteRecords();
            default -> findCoordinator();
        };
    }

    private <T extends ApiMessage> T call(ApiMessage request, T response) throws IOException {
        RequestHeader header = new RequestHeader(api, version, "every-version", version);
        ByteBuffer sent =
                RequestUtils.serialize(header.data(), header.headerVersion(), request, version);
        DataOutputStream out = new DataOutputStream(socket.getOutputStream());
        out.write(ByteBuffer.allocate(Integer.BYTES + sent.remaining())
                .putInt(sent.remaining()).put(sent).array());
        DataInputStream in = new DataInputStream(socket.getInputStream());
        ByteBuffer got = ByteBuffer.wrap(in.readNBytes(in.readInt()));
        int id = ResponseHeader.parse(got, api.responseHeaderVersion(version)).correlationId();
        response.read(new ByteBufferAccessor(got), version);
        if (id != version || got.hasRemaining()) {
            throw new IOException("malformed answer to " + header);
        }
        return response;
    }

    private List<Object> apiVersions() throws IOException {
        var request = new ApiVersionsRequestData()
                .setClientSoftwareName("t").setClientSoftwareVersion("1");
        var answer = call(request, new ApiVersionsResponseData());
        return List.of(answer.errorCode(),
                APIS.stream().map(key -> answer.apiKeys().find(key.id)).toList());
    }

    private List<Object> metadata() throws IOException {
        var asked = new MetadataRequestData.MetadataRequestTopic().setName(topic);
        var answer = call(new MetadataRequestData().setTopics(List.of(asked)),
                new MetadataResponseData());
        var entry = answer.topics().find(topic);
        var partition = entry.partitions().get(0);
        topicId = entry.topicId();
        leaderEpoch = partition.leaderEpoch();
        return List.of(entry.errorCode(), partition.leaderId(), partition.isrNodes(),
                answer.brokers().find(partition.leaderId()).port() == socket.getPort(),
                Uuid.ZERO_UUID.equals(topicId), leaderEpoch >= 0, answer.controllerId(),
                entry.topicAuthorizedOperations(), answer.clusterId() == null);
    }

    private List<Object> initProducerId() throws IOException {
        var answer = call(new InitProducerIdRequestData().setTransactionalId(null),
                new InitProducerIdResponseData());
        return List.of(answer.errorCode(), answer.producerId() >= 0, answer.producerEpoch());
    }

    private List<Object> produce() throws IOException {
        var records = MemoryRecords.withRecords(Compression.NONE,
                new SimpleRecord(1000L * version, new byte[] {1}));
        var request = new ProduceRequestData().setAcks((short) -1).setTimeoutMs(TIMEOUT_MS);
        request.topicData().add(new ProduceRequestData.TopicProduceData()
                .setName(topic).setTopicId(topicId).setPartitionData(List.of(
                        new ProduceRequestData.PartitionProduceData().setRecords(records),
                        new ProduceRequestData.PartitionProduceData().setIndex(9)
                                .setRecords(records))));
        var answer = call(request, new ProduceResponseData());
        return answer.responses().stream().flatMap(entry -> entry.partitionResponses().stream())
                .map(part -> List.of(part.index(), part.errorCode(), part.baseOffset(),
                        part.logAppendTimeMs(), part.logStartOffset()).toString())
                .sorted().map(Object.class::cast).toList();
    }

    private List<Object> fetch() throws IOException {
        var part = new FetchRequestData.FetchPartition().setFetchOffset(2)
                .setPartitionMaxBytes(1 << 20).setCurrentLeaderEpoch(leaderEpoch);
        var entry = new FetchRequestData.FetchTopic().setTopic(topic).setTopicId(topicId)
                .setPartitions(List.of(part));
        var answer = call(new FetchRequestData().setTopics(List.of(entry)), new FetchResponseData())
                .responses().get(0).partitions().get(0);
        return List.of(answer.errorCode(), answer.highWatermark(), answer.lastStableOffset(),
                answer.logStartOffset(), answer.records().sizeInBytes());
    }

    private List<Object> listOffsets() throws IOException {
        var part = new ListOffsetsRequestData.ListOffsetsPartition().setTimestamp(5500);
        var entry = new ListOffsetsRequestData.ListOffsetsTopic().setName(topic)
                .setPartitions(List.of(part));
        var request = new ListOffsetsRequestData().setReplicaId(-1).setTopics(List.of(entry));
        var answer = call(request, new ListOffsetsResponseData())
                .topics().get(0).partitions().get(0);
        return List.of(answer.errorCode(), answer.offset(), answer.timestamp(),
                answer.leaderEpoch() == leaderEpoch);
    }

    private List<Object> epochEnd() throws IOException {
        var part = new OffsetForLeaderEpochRequestData.OffsetForLeaderPartition()
                .setLeaderEpoch(leaderEpoch);
        var request = new OffsetForLeaderEpochRequestData();
        request.topics().add(new OffsetForLeaderEpochRequestData.OffsetForLeaderTopic()
                .setTopic(topic).setPartitions(List.of(part)));
        var answer = call(request, new OffsetForLeaderEpochResponseData()).topics().find(topic)
                .partitions().get(0);
        return List.of(answer.errorCode(), answer.endOffset(), answer.leaderEpoch() == leaderEpoch);
    }

    private List<Object> deleteRecords() throws IOException {
        var part = new DeleteRecordsRequestData.DeleteRecordsPartition().setOffset(version + 1);
        var entry = new DeleteRecordsRequestData.DeleteRecordsTopic().setName(topic)
                .setPartitions(List.of(part));
        var request = new DeleteRecordsRequestData().setTopics(List.of(entry));
        var answer = call(request.setTimeoutMs(TIMEOUT_MS), new DeleteRecordsResponseData())
                .topics().find(topic).partitions().find(0);
        return List.of(answer.errorCode(), answer.lowWatermark());
    }

    private List<Object> findCoordinator() throws IOException {
        boolean isBatched = version >= 4;
        var request = new FindCoordinatorRequestData().setKey(isBatched ? "" : "g")
                .setCoordinatorKeys(isBatched ? List.of("g") : List.of());
        var answer = call(request, new FindCoordinatorResponseData());
        return List.of(isBatched ? answer.coordinators().get(0).errorCode() : answer.errorCode());
    }
}
