import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import java.util.logging.LogManager;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.queue.DistributedQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;
import org.apache.curator.framework.recipes.queue.QueueConsumer;
import org.apache.curator.framework.recipes.queue.QueueSerializer;
import org.apache.curator.framework.state.ConnectionState;

/**
 * Curator's side of the benchmark. One JVM serves every run, so that it stays warm.
 *
 * <p>Each line of input is {@code HOSTS PATH WARM_UP_MILLIS WINDOW_MILLIS WINDOWS WORK NUMBER...}, and is answered
 * with each window's rate, as a JSON array.
 */
final class Bench {
    private Bench() {}

    public static void main(String[] args) {
        // Guava warns of each lease that the end of a run interrupts.
        LogManager.getLogManager().reset();
        try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(Arrays.toString(measure(line.split(" "))));
            }
        } catch (Exception failure) {
            failure.printStackTrace();
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    private static double[] measure(String[] words) throws Exception {
        Run run = new Run(words[0]);
        String path = words[1];
        int[] numbers = Arrays.stream(words, 6, words.length).mapToInt(Integer::parseInt).toArray();
        for (int session = 0; session < numbers[0]; session++) {
            switch (words[5]) {
                case "mutex" -> mutex(run, path);
                case "counter" -> counter(run, path, session == 0);
                case "semaphore" -> semaphore(run, path, numbers[1]);
                case "queue" -> {
                    producer(run, path, numbers[1], numbers[3], numbers[4]);
                    consumer(run, path, numbers[1], numbers[2]);
                }
                default -> throw new IllegalArgumentException(words[5]);
            }
        }
        return run.measure(Long.parseLong(words[2]), Long.parseLong(words[3]), Integer.parseInt(words[4]));
    }

    private static void mutex(Run run, String path) throws Exception {
        InterProcessMutex mutex = new InterProcessMutex(run.connect(), path + "/lock");
        run.repeat(() -> {
            mutex.acquire();
            mutex.release();
            run.count();
        });
    }

    /** A plain read and write, which is faster under a lock than either of Curator's counters. */
    private static void counter(Run run, String path, boolean creates) throws Exception {
        CuratorFramework client = run.connect();
        InterProcessMutex mutex = new InterProcessMutex(client, path + "/lock");
        String value = path + "/value";
        if (creates) {
            client.create().creatingParentsIfNeeded().forPath(value, new byte[Long.BYTES]);
        }
        run.repeat(() -> {
            mutex.acquire();
            long next = ByteBuffer.wrap(client.getData().forPath(value)).getLong() + 1;
            client.setData().forPath(value, ByteBuffer.allocate(Long.BYTES).putLong(next).array());
            mutex.release();
            run.count();
        });
    }

    private static void semaphore(Run run, String path, int permits) throws Exception {
        InterProcessSemaphoreV2 semaphore = new InterProcessSemaphoreV2(run.connect(), path + "/semaphore", permits);
        run.repeat(() -> {
            semaphore.acquire().close();
            run.count();
        });
    }

    /** Has no consumer, so that it does not take items. */
    private static void producer(Run run, String path, int threads, int capacity, int itemBytes) throws Exception {
        DistributedQueue<byte[]> queue = queue(run.connect(), null, path).maxItems(capacity).buildQueue();
        run.start(queue::start, queue);
        byte[] item = new byte[itemBytes];
        for (int thread = 0; thread < threads; thread++) {
            // The timeout only lets the run end.
            run.repeat(() -> queue.put(item, 1, TimeUnit.SECONDS));
        }
    }

    /** With no permits, it uses no semaphore. */
    private static void consumer(Run run, String path, int threads, int permits) throws Exception {
        CuratorFramework client = run.connect();
        InterProcessSemaphoreV2 semaphore = new InterProcessSemaphoreV2(client, path + "/semaphore", permits);
        QueueConsumer<byte[]> consumer = new QueueConsumer<>() {
            @Override
            public void consumeMessage(byte[] item) throws Exception {
                if (permits > 0) {
                    semaphore.acquire().close();
                }
                run.count();
            }

            @Override
            public void stateChanged(CuratorFramework unused, ConnectionState state) {
                // Nothing disturbs the connection in a benchmark.
            }
        };
        QueueBuilder<byte[]> builder = queue(client, consumer, path);
        // For one thread, the queue's own is faster than a hand-over to a pool.
        DistributedQueue<byte[]> queue = (threads > 1 ? builder.executor(run.pool(threads)) : builder).buildQueue();
        run.start(queue::start, queue);
    }

    private static QueueBuilder<byte[]> queue(CuratorFramework client, QueueConsumer<byte[]> consumer, String path) {
        QueueSerializer<byte[]> asIs = new QueueSerializer<>() {
            @Override
            public byte[] serialize(byte[] item) {
                return item;
            }

            @Override
            public byte[] deserialize(byte[] bytes) {
                return bytes;
            }
        };
        return QueueBuilder.builder(client, consumer, asIs, path + "/queue").lockPath(path + "/claims")
                .finalFlushTime(0, TimeUnit.SECONDS);
    }
}
