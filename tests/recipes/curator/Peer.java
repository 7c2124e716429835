import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedBarrier;
import org.apache.curator.framework.recipes.barriers.DistributedDoubleBarrier;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.framework.recipes.queue.DistributedQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;
import org.apache.curator.framework.recipes.queue.QueueConsumer;
import org.apache.curator.framework.recipes.queue.QueueSerializer;
import org.apache.curator.framework.recipes.shared.SharedCount;
import org.apache.curator.framework.recipes.shared.VersionedValue;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;

/** A Curator client that runs one command per line of input, and answers each with a line. */
final class Peer {
    private final CuratorFramework client;
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final Map<String, Release> held = new HashMap<>();

    private interface Release {
        void run() throws Exception;
    }

    private Peer(String hosts) {
        client = CuratorFrameworkFactory.builder().connectString(hosts).ensembleTracker(false)
                .retryPolicy(new RetryForever(5)).defaultData("curator".getBytes(UTF_8)).build();
        client.start();
    }

    public static void main(String[] args) {
        try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
            Peer peer = new Peer(args[0]);
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(peer.run(line.split(" ")));
            }
        } catch (Exception failure) {
            failure.printStackTrace();
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    private Object run(String[] words) throws Exception {
        String path = words[1];
        String[] rest = Arrays.copyOfRange(words, 2, words.length);
        switch (words[0]) {
            case "acquire" -> held.put(path, acquire(path, rest[0]));
            case "release" -> held.remove(path).run();
            case "contend" -> repeat(rest[1], rest[2], () -> visit(path, rest[0], Path.of(rest[3])));
            case "set-barrier" -> new DistributedBarrier(client, path).setBarrier();
            case "remove-barrier" -> new DistributedBarrier(client, path).removeBarrier();
            case "pass-barrier" -> {
                long millis = Long.parseLong(rest[0]);
                return new DistributedBarrier(client, path).waitOnBarrier(millis, TimeUnit.MILLISECONDS);
            }
            case "meet" -> repeat(rest[1], "1", () -> meet(path, Integer.parseInt(rest[0]), Path.of(rest[2])));
            case "add" -> repeat(rest[0], rest[1], () -> add(path));
            case "get" -> {
                return counter(path).get().postValue();
            }
            case "raise" -> {
                SharedCount count = count(path);
                repeat(rest[0], rest[1], () -> raise(count));
            }
            case "get-count" -> {
                return count(path).getCount();
            }
            case "put" -> put(path, rest, false);
            case "put-together" -> put(path, rest, true);
            case "consume" -> queue(path, new Recorder(Path.of(rest[0])));
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "done";
    }

    /** The limit is "mutex", a number, or the path of a shared count. */
    private Release acquire(String path, String limit) throws Exception {
        if (limit.equals("mutex")) {
            InterProcessMutex mutex = new InterProcessMutex(client, path);
            mutex.acquire();
            return mutex::release;
        }
        InterProcessSemaphoreV2 semaphore = limit.startsWith("/")
                ? new InterProcessSemaphoreV2(client, path, count(limit))
                : new InterProcessSemaphoreV2(client, path, Integer.parseInt(limit));
        Lease lease = semaphore.acquire();
        return lease::close;
    }

    private Object visit(String path, String limit, Path log) throws Exception {
        Release release = acquire(path, limit);
        append(log, "+ curator");
        Thread.sleep(3);
        append(log, "- curator");
        release.run();
        return null;
    }

    private Object meet(String path, int members, Path log) throws Exception {
        DistributedDoubleBarrier barrier = new DistributedDoubleBarrier(client, path, members);
        append(log, "1 arrives");
        barrier.enter();
        append(log, "2 works");
        Thread.sleep(20);
        append(log, "2 has worked");
        barrier.leave();
        append(log, "3 has left");
        return null;
    }

    private DistributedAtomicLong counter(String path) {
        return new DistributedAtomicLong(client, path, new RetryForever(2));
    }

    private Object add(String path) throws Exception {
        if (!counter(path).increment().succeeded()) {
            throw new IllegalStateException("the increment gave up");
        }
        return null;
    }

    private SharedCount count(String path) throws Exception {
        SharedCount count = new SharedCount(client, path, 0);
        count.start();
        return count;
    }

    private static Object raise(SharedCount count) throws Exception {
        VersionedValue<Integer> seen;
        do {
            seen = count.getVersionedValue();
        } while (!count.trySetCount(seen, seen.getValue() + 1));
        return null;
    }

    private void put(String path, String[] items, boolean together) throws Exception {
        DistributedQueue<String> queue = queue(path, null);
        Iterator<String> rest = Arrays.asList(items).iterator();
        if (together) {
            queue.putMulti(() -> rest.hasNext() ? rest.next() : null);
        }
        while (rest.hasNext()) {
            queue.put(rest.next());
        }
    }

    private DistributedQueue<String> queue(String path, QueueConsumer<String> consumer) throws Exception {
        DistributedQueue<String> queue = QueueBuilder.builder(client, consumer, new Text(), path)
                .lockPath(path + "-locks").putInBackground(false).buildQueue();
        queue.start();
        return queue;
    }

    private void repeat(String threadCount, String rounds, Callable<Object> action) throws Exception {
        Callable<Object> loop = () -> {
            for (int round = 0; round < Integer.parseInt(rounds); round++) {
                action.call();
            }
            return null;
        };
        List<Callable<Object>> loops = new ArrayList<>(Collections.nCopies(Integer.parseInt(threadCount), loop));
        for (Future<Object> finished : threads.invokeAll(loops)) {
            finished.get();
        }
    }

    private static void append(Path log, String line) throws Exception {
        Files.writeString(log, line + "\n", StandardOpenOption.APPEND);
    }

    private record Recorder(Path log) implements QueueConsumer<String> {
        @Override
        public void consumeMessage(String item) throws Exception {
            append(log, "curator " + item);
        }

        @Override
        public void stateChanged(CuratorFramework client, ConnectionState state) {
            // Nothing disturbs the connection in these tests.
        }
    }

    private static final class Text implements QueueSerializer<String> {
        @Override
        public byte[] serialize(String item) {
            return item.getBytes(UTF_8);
        }

        @Override
        public String deserialize(byte[] bytes) {
            return new String(bytes, UTF_8);
        }
    }
}
