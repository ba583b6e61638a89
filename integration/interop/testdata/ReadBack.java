import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Takes a broker and topics, and prints one line for each record of their partitions 0:
 * the word "record", topic, offset, timestamp, key, value, and each header's key and value.
 * Bytes are in hexadecimal, or "null".
 */
public class ReadBack {
    public static void main(String[] args) {
        Map<String, Object> config = Map.of("bootstrap.servers", args[0], "fetch.max.wait.ms", 10);
        var bytes = new ByteArrayDeserializer();
        var out = new StringBuilder();
        try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
            var partitions = List.of(args).stream().skip(1).map(topic -> new TopicPartition(topic, 0)).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    out.append("record " + record.topic() + " " + record.offset() + " " + record.timestamp());
                    out.append(field(record.key())).append(field(record.value()));
                    for (var header : record.headers()) {
                        out.append(field(header.key().getBytes(StandardCharsets.UTF_8))).append(field(header.value()));
                    }
                    out.append('\n');
                }
            }
        }
        System.out.print(out);
    }

    static String field(byte[] bytes) {
        return " " + (bytes == null ? "null" : HexFormat.of().formatHex(bytes));
    }
}
