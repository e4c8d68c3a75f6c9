import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.MessageUtil;
import org.apache.kafka.server.config.ServerTopicConfigSynonyms;
import org.apache.kafka.storage.internals.log.LogConfig;

/**
 * Kafka's word on what librepl's controller takes and says. Arguments: CONFIGS MESSAGES. It prints
 * a "def" line for each topic setting, a "verdict" line for each line of tab-separated NAME=VALUE
 * in the first file, and a "message" line for each message in the second: whether Kafka, having
 * read it, writes the same bytes.
 */
public final class ControllerVerdicts {
    private ControllerVerdicts() {
    }

    public static void main(String[] args) throws Exception {
        new TreeMap<>(LogConfig.configDefCopy().configKeys()).forEach((name, key) ->
                System.out.println(String.join("\t", "def", name, key.type.name(),
                        ConfigDef.convertToString(key.defaultValue, key.type),
                        ServerTopicConfigSynonyms.TOPIC_CONFIG_SYNONYMS.get(name))));
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            System.out.println("verdict\t" + accepts(line));
        }
        for (String line : Files.readAllLines(Path.of(args[1]))) {
            System.out.println("message\t" + isCanonical(line.split(" ")));
        }
    }

    private static boolean accepts(String line) {
        Map<String, String> settings = new HashMap<>();
        for (String pair : line.split("\t")) {
            String[] parts = pair.split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        try {
            // With no broker setting at all, Kafka skips the checks of tiered storage.
            LogConfig.validate(Map.of(), settings, Map.of("retention.ms", "-1"), true);
            return true;
        } catch (RuntimeException refusal) {
            return false;
        }
    }

    private static boolean isCanonical(String[] words) {
        ApiMessageType type = ApiMessageType.fromApiKey(Short.parseShort(words[0]));
        short version = Short.parseShort(words[1]);
        ApiMessage message = words[2].equals("request") ? type.newRequest() : type.newResponse();
        byte[] bytes = HexFormat.of().parseHex(words[3]);
        message.read(new ByteBufferAccessor(ByteBuffer.wrap(bytes)), version);
        return MessageUtil.toByteBufferAccessor(message, version).buffer()
                .equals(ByteBuffer.wrap(bytes));
    }
}
