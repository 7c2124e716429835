import java.io.Closeable;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryOneTime;

/** The sessions and threads of one measurement. */
final class Run {
    private final String hosts;
    private final LongAdder done = new LongAdder();
    private final List<Step> steps = new ArrayList<>();
    private final Deque<Closeable> opened = new ArrayDeque<>();
    private volatile boolean over;

    interface Step {
        void run() throws Exception;
    }

    Run(String hosts) {
        this.hosts = hosts;
    }

    CuratorFramework connect() throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.builder().connectString(hosts).ensembleTracker(false)
                .retryPolicy(new RetryOneTime(10)).build();
        start(client::start, client);
        if (!client.blockUntilConnected(1, TimeUnit.MINUTES)) {
            throw new IllegalStateException("cannot connect to " + hosts);
        }
        return client;
    }

    /** Opens something that is closed when the run is over. */
    void start(Step open, Closeable resource) throws Exception {
        open.run();
        opened.push(resource);
    }

    ExecutorService pool(int threads) {
        ExecutorService pool = Executors.newFixedThreadPool(threads);
        opened.push(pool::shutdownNow);
        return pool;
    }

    /** Gives the step a thread that repeats it throughout the run. */
    void repeat(Step step) {
        steps.add(step);
    }

    void count() {
        done.increment();
    }

    /** Counts per second in each window, after the warm-up. */
    double[] measure(long warmUpMillis, long windowMillis, int windows) throws Exception {
        ExecutorService threads = pool(steps.size());
        List<Future<?>> loops = new ArrayList<>();
        for (Step step : steps) {
            loops.add(threads.submit(() -> {
                while (!over) {
                    step.run();
                }
                return null;
            }));
        }
        Thread.sleep(warmUpMillis);
        double[] rates = new double[windows];
        for (int window = 0; window < windows; window++) {
            long before = done.sum();
            long began = System.nanoTime();
            Thread.sleep(windowMillis);
            rates[window] = (done.sum() - before) * 1e9 / (System.nanoTime() - began);
        }
        over = true;
        for (Future<?> loop : loops) {
            loop.get();
        }
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
        return rates;
    }
}
