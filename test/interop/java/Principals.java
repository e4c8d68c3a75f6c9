import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.DataInputStream;
import java.io.File;
import java.lang.reflect.Method;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.message.MetadataRequestData;
import org.apache.kafka.common.message.MetadataResponseData;
import org.apache.kafka.common.message.SaslAuthenticateRequestData;
import org.apache.kafka.common.message.SaslHandshakeRequestData;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.SimpleRecord;
import org.apache.kafka.common.requests.RequestHeader;
import org.apache.kafka.common.requests.RequestUtils;
import org.apache.kafka.common.requests.ResponseHeader;

/**
 * Sends the same requests as each of several users, with Kafka's own encoder and decoder, and
 * prints each answer as JSON. Usage: Principals FILE.json PORT...
 *
 * <p>The file has "users", who log in with PLAIN and the password NAME-secret, and "steps", each
 * {api, version, request}. A version of -1 is the newest. A request names only the fields that are
 * not at their defaults. In it a "#" stands for the user, and a topic's name for its id.
 */
public final class Principals {
    private static final int TIMEOUT_MS = 60_000;
    private static final long PRODUCER_ID = 777;
    private static final ObjectMapper JSON = new ObjectMapper();

    private final Map<String, Uuid> topicIds = new HashMap<>();
    private Socket socket;
    private String user;

    public static void main(String[] args) throws Exception {
        JsonNode script = JSON.readTree(new File(args[0]));
        for (String port : List.of(args).subList(1, args.length)) {
            new Principals().run(script, Integer.parseInt(port));
        }
    }

    private void run(JsonNode script, int port) throws Exception {
        logIn(port, "admin");
        var all = (MetadataResponseData) call(new MetadataRequestData().setTopics(null), -1);
        all.topics().forEach(topic -> topicIds.put(topic.name(), topic.topicId()));
        for (JsonNode name : script.get("users")) {
            socket.close();
            logIn(port, name.asText());
            for (JsonNode step : script.get("steps")) {
                Object answer;
                try {
                    answer = ask(step);
                } catch (Exception e) {
                    answer = JSON.createObjectNode().put("failure", e.toString());
                    socket.close();
                    logIn(port, user);
                }
                System.out.println(
                        port + " " + user + " " + step.get("api").asText() + " " + answer);
            }
        }
        socket.close();
    }

    private Object ask(JsonNode step) throws Exception {
        ApiKeys api = ApiKeys.valueOf(step.get("api").asText());
        var request = build(api.messageType.newRequest().getClass(), step.get("request"));
        short version = versionOf(api, step.get("version").asInt());
        ApiMessage answer = call((ApiMessage) request, version);
        return Class.forName(answer.getClass().getName() + "JsonConverter")
                .getMethod("write", answer.getClass(), short.class).invoke(null, answer, version);
    }

    private void logIn(int port, String name) throws Exception {
        socket = new Socket("127.0.0.1", port);
        socket.setSoTimeout(TIMEOUT_MS);
        user = name;
        call(new SaslHandshakeRequestData().setMechanism("PLAIN"), -1);
        byte[] token = ("\0" + name + "\0" + name + "-secret").getBytes(StandardCharsets.UTF_8);
        call(new SaslAuthenticateRequestData().setAuthBytes(token), -1);
    }

    private static short versionOf(ApiKeys api, int wanted) {
        return wanted < 0 ? api.latestVersion(false) : (short) wanted;
    }

    private ApiMessage call(ApiMessage request, int wanted) throws Exception {
        ApiKeys api = ApiKeys.forId(request.apiKey());
        short version = versionOf(api, wanted);
        RequestHeader header = new RequestHeader(api, version, "principals", 1);
        ByteBuffer sent =
                RequestUtils.serialize(header.data(), header.headerVersion(), request, version);
        socket.getOutputStream().write(ByteBuffer.allocate(Integer.BYTES + sent.remaining())
                .putInt(sent.remaining()).put(sent).array());
        DataInputStream in = new DataInputStream(socket.getInputStream());
        ByteBuffer got = ByteBuffer.wrap(in.readNBytes(in.readInt()));
        ResponseHeader.parse(got, api.responseHeaderVersion(version));
        ApiMessage answer = api.messageType.newResponse();
        answer.read(new ByteBufferAccessor(got), version);
        return answer;
    }

    private Object build(Type type, JsonNode value) throws Exception {
        if (value.isNull()) {
            return null;
        }
        if (value.isArray()) {
            return buildList(type, value);
        }
        Class<?> kind = (Class<?>) type;
        if (value.isObject()) {
            Object message = kind.getConstructor().newInstance();
            for (var field : value.properties()) {
                Method setter = Arrays.stream(kind.getMethods())
                        .filter(method -> method.getName().equalsIgnoreCase("set" + field.getKey()))
                        .findFirst()
                        .orElseThrow(() -> new NoSuchFieldException(kind + field.getKey()));
                setter.invoke(message,
                        build(setter.getGenericParameterTypes()[0], field.getValue()));
            }
            return message;
        }
        String text = value.asText().replace("#", user);
        return switch (kind.getSimpleName()) {
            case "Uuid" -> topicIds.getOrDefault(text, new Uuid(7, 7));
            case "BaseRecords" -> text.equals("transactional")
                    ? MemoryRecords.withTransactionalRecords(Compression.NONE, PRODUCER_ID,
                            (short) 0, 0, new SimpleRecord(new byte[] {1}))
                    : MemoryRecords.withRecords(Compression.NONE, new SimpleRecord(new byte[] {1}));
            case "byte[]" -> text.getBytes(StandardCharsets.UTF_8);
            case "String" -> text;
            default -> JSON.treeToValue(value, kind);
        };
    }

    @SuppressWarnings("unchecked")
    private Object buildList(Type type, JsonNode items) throws Exception {
        boolean isKeyed = type instanceof Class<?>;
        var generic = (ParameterizedType)
                (isKeyed ? ((Class<?>) type).getGenericSuperclass() : type);
        Collection<Object> list = isKeyed
                ? (Collection<Object>) ((Class<?>) type).getConstructor().newInstance()
                : new ArrayList<>();
        for (JsonNode item : items) {
            list.add(build(generic.getActualTypeArguments()[0], item));
        }
        return list;
    }
}
