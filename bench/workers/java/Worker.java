import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The worker for Kafka's Java producer; it follows internal/worker. One JVM
 * does job after job, each with a new producer, so that its JIT stays warm.
 * Its arguments are the batch limit, the backlog of a flood, and the patience
 * of a paced load and of a flood in nanoseconds.
 */
public class Worker {
    static final ObjectMapper JSON = new ObjectMapper();
    static final long MILLISECOND = 1_000_000, SECOND = 1000 * MILLISECOND, STALL_LIMIT = 20 * SECOND;

    static int batchBytes, backlog;
    static long pacedPatience, floodPatience;

    public static void main(String[] args) throws Exception {
        batchBytes = Integer.parseInt(args[0]);
        backlog = Integer.parseInt(args[1]);
        pacedPatience = Long.parseLong(args[2]);
        floodPatience = Long.parseLong(args[3]);
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            ObjectNode outcome;
            try {
                outcome = new Worker(JSON.readTree(line)).perform();
            } catch (Exception e) {
                outcome = JSON.createObjectNode().put("Error", e.toString());
            }
            System.gc(); // not in another client's run
            System.out.println(outcome);
        }
    }

    final String topic;
    final int partitions, rate, transactionRecords;
    final long warmUp, spread;
    final boolean addsOffset;
    final List<Long> phases = new ArrayList<>();
    final boolean noise;
    final byte[][] keys, values;
    final KafkaProducer<byte[], byte[]> producer;
    final Metric requests;
    final AtomicLong sent = new AtomicLong(), acked = new AtomicLong();
    final AtomicReference<Exception> failure = new AtomicReference<>();
    final ObjectNode outcome = JSON.createObjectNode();
    volatile boolean stopped;

    Worker(JsonNode job) throws IOException {
        topic = job.get("Topic").asText();
        partitions = job.get("Partitions").asInt();
        rate = job.get("Rate").asInt();
        transactionRecords = job.get("Transactional").asBoolean() ? job.get("Group").asInt() : 0;
        warmUp = job.get("WarmUp").asLong();
        spread = job.get("Spread").asLong();
        addsOffset = job.get("Offset").asBoolean();
        job.get("Phases").forEach(phase -> phases.add(phase.asLong()));
        JsonNode given = job.path("Given");
        noise = given.isEmpty();
        values = new byte[noise ? 1024 : given.size()][];
        keys = new byte[values.length][];
        var random = new Random(0);
        for (int i = 0; i < values.length; i++) {
            if (noise) {
                random.nextBytes(values[i] = new byte[job.get("Size").asInt()]);
            } else {
                keys[i] = given.get(i).get("Key").binaryValue();
                values[i] = given.get(i).get("Value").binaryValue();
            }
        }
        String codec = job.get("Codec").asText();
        var brokers = new ArrayList<String>();
        job.get("Brokers").forEach(broker -> brokers.add(broker.asText()));
        var settings = new HashMap<>(Map.<String, Object>of(
                "bootstrap.servers", brokers,
                "acks", "all",
                "batch.size", batchBytes,
                "compression.type", codec.isEmpty() ? "none" : codec,
                // Every batch reserves the whole limit, however little it holds.
                "buffer.memory", 256L << 20,
                "send.buffer.bytes", -1)); // tuned by the OS, as for the other clients
        if (transactionRecords > 0) {
            settings.put("transactional.id", UUID.randomUUID().toString());
        }
        producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        requests = producer.metrics().values().stream()
                .filter(m -> m.metricName().name().equals("request-total") && m.metricName().group().equals("producer-metrics"))
                .findFirst().orElseThrow();
    }

    ObjectNode perform() throws Exception {
        try {
            prime();
            System.out.println("started");
            if (transactionRecords > 0) {
                transactFor(warmUp);
                Usage from = usage();
                transactFor(measured());
                report(from, usage());
            } else if (rate > 0) {
                pace();
            } else {
                flood();
            }
            if (failure.get() != null) {
                throw failure.get();
            }
        } finally {
            stopped = true;
            producer.close(Duration.ZERO);
        }
        return outcome.put("Acked", acked.get()).put("Sent", sent.get());
    }

    void prime() throws Exception {
        if (transactionRecords > 0) {
            producer.initTransactions();
            transact();
            return;
        }
        for (int partition = 0; partition < partitions; partition++) {
            send(partition, null);
        }
        require(() -> acked.get() == partitions);
    }

    void transactFor(long length) throws Exception {
        for (long start = System.nanoTime(); System.nanoTime() - start < length; ) {
            transact();
        }
    }

    @SuppressWarnings("removal") // The other way to a ConsumerGroupMetadata is a consumer.
    void transact() throws Exception {
        producer.beginTransaction();
        long start = System.nanoTime();
        for (int record = 0; record < transactionRecords; record++) {
            sleepUntil(start + spread * (record + 1) / transactionRecords);
            send(record, null);
        }
        if (addsOffset) {
            producer.sendOffsetsToTransaction(Map.of(new TopicPartition(topic, 0), new OffsetAndMetadata(sent.get())), new ConsumerGroupMetadata(topic));
        }
        producer.commitTransaction();
        require(() -> acked.get() == sent.get());
    }

    void send(int record, AtomicLongArray ackedAt) {
        sent.incrementAndGet();
        try {
            int at = record % values.length;
            producer.send(new ProducerRecord<>(topic, noise ? Integer.valueOf(record % partitions) : null, keys[at], values[at]), (metadata, error) -> {
                if (error != null) {
                    failure.compareAndSet(null, error);
                    return;
                }
                if (ackedAt != null) {
                    ackedAt.set(record, System.nanoTime());
                }
                acked.incrementAndGet();
            });
        } catch (RuntimeException e) {
            failure.compareAndSet(null, e);
        }
    }

    void pace() throws Exception {
        long length = warmUp + measured(), start = System.nanoTime();
        var ackedAt = new AtomicLongArray(recordsIn(length));
        new Thread(() -> {
            for (int record = 0; record < ackedAt.length() && !stopped; record++) {
                sleepUntil(start + dueAt(record));
                send(record, ackedAt);
            }
        }).start();
        sleepUntil(start + warmUp);
        Usage from = usage();
        sleepUntil(start + length);
        report(from, usage());
        outcome.put("Behind", !await(pacedPatience, () -> acked.get() == partitions + ackedAt.length()));

        long now = System.nanoTime(), begin = warmUp;
        ArrayNode latencies = outcome.putArray("Phases");
        for (long phase : phases) {
            int first = recordsIn(begin);
            long[] waits = new long[recordsIn(begin + phase) - first];
            for (int i = 0; i < waits.length; i++) {
                long at = ackedAt.get(first + i);
                waits[i] = (at == 0 ? now : at) - start - dueAt(first + i);
            }
            Arrays.sort(waits);
            latencies.addObject().put("P50", percentile(waits, 50)).put("P99", percentile(waits, 99)).put("Max", percentile(waits, 100));
            begin += phase;
        }
    }

    void flood() throws Exception {
        new Thread(() -> {
            for (int record = 0; !stopped; ) {
                if (sent.get() - acked.get() < backlog) {
                    send(record++, null);
                } else {
                    LockSupport.parkNanos(MILLISECOND);
                }
            }
        }).start();
        burstAfter(warmUp);
        Usage from = usage();
        burstAfter(measured());
        report(from, usage());
        stopped = true;
        await(floodPatience, () -> acked.get() == sent.get());
    }

    void burstAfter(long pause) throws Exception {
        sleepUntil(System.nanoTime() + pause);
        long before = acked.get();
        require(() -> acked.get() > before);
        sleepUntil(System.nanoTime() + 10 * MILLISECOND);
    }

    record Usage(long at, long acked, double requests, long cpu) {}

    Usage usage() {
        long cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
        return new Usage(System.nanoTime(), acked.get(), (Double) requests.metricValue(), cpu);
    }

    void report(Usage from, Usage to) {
        double seconds = (double) (to.at - from.at) / SECOND, records = to.acked - from.acked;
        outcome.put("RecordRate", records / seconds)
                .put("RequestRate", (to.requests - from.requests) / seconds)
                .put("CPU", records == 0 ? 0 : (to.cpu - from.cpu) / records);
    }

    boolean await(long limit, BooleanSupplier condition) {
        for (long deadline = System.nanoTime() + limit; !condition.getAsBoolean(); LockSupport.parkNanos(MILLISECOND)) {
            if (failure.get() != null || System.nanoTime() - deadline > 0) {
                return false;
            }
        }
        return true;
    }

    void require(BooleanSupplier condition) throws Exception {
        if (!await(STALL_LIMIT, condition)) {
            failure.compareAndSet(null, new IllegalStateException("no result for " + STALL_LIMIT / SECOND + "s"));
            throw failure.get();
        }
    }

    long measured() { return phases.stream().mapToLong(Long::longValue).sum(); }

    long dueAt(int record) { return record * SECOND / rate; }

    int recordsIn(long span) { return (int) (span * rate / SECOND); }

    static double percentile(long[] sorted, double percent) {
        return (double) sorted[(int) Math.ceil(percent * sorted.length / 100) - 1] / MILLISECOND;
    }

    static void sleepUntil(long time) {
        for (long wait; (wait = time - System.nanoTime()) > 0; ) {
            LockSupport.parkNanos(wait);
        }
    }
}
