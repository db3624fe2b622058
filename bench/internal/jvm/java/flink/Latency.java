import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

/** Word count at a fixed rate, in one process. The constants are those of Spate's job. */
final class Latency {
  private static final long INTERVAL = 50_000;
  private static final long SETTLE = 1_000_000_000;
  private static final long BUCKET = 10_000;
  private static final int BUCKETS = 100_000;

  private static final AtomicLong START = new AtomicLong();
  private static volatile AtomicLongArray delays;

  private Latency() {}

  /** Returns the 99th percentile of the time from when a line was due until a word was counted. */
  static Duration run(StreamExecutionEnvironment env, Job job) throws Exception {
    START.set(0);
    delays = new AtomicLongArray(BUCKETS);
    env.setBufferTimeout(1);
    DataStream<Tuple2<String, Long>> words =
        Harness.source(
            env, Types.TUPLE(Types.STRING, Types.LONG), (task, out) -> offer(job, task, out));
    Harness.run(words.keyBy(word -> word.f0, Types.STRING).process(new Count()), job);
    long total = 0;
    for (int i = 0; i < BUCKETS; i++) {
      total += delays.get(i);
    }
    int bucket = BUCKETS;
    for (long above = 0; bucket > 0 && above <= total / 100; ) {
      above += delays.get(--bucket);
    }
    return Duration.ofNanos((bucket + 1) * BUCKET);
  }

  private static void offer(Job job, int task, Consumer<Tuple2<String, Long>> out)
      throws IOException {
    String[] lines = job.lines();
    START.compareAndSet(0, System.nanoTime());
    for (long i = task; i < job.size() * lines.length; i += Job.PARALLELISM) {
      Long due = i * INTERVAL;
      for (long early; (early = START.get() + due - System.nanoTime()) > 0; ) {
        LockSupport.parkNanos(early);
      }
      Words.split(lines[(int) (i % lines.length)], word -> out.accept(Tuple2.of(word, due)));
    }
  }

  private static final class Count extends WordCount.Count<Tuple2<String, Long>> {
    private static final long serialVersionUID = 1;

    @Override
    public void processElement(Tuple2<String, Long> word, Context context, Collector<String> out)
        throws IOException {
      super.processElement(word, context, out);
      if (word.f1 >= SETTLE) {
        long delay = System.nanoTime() - START.get() - word.f1;
        delays.incrementAndGet((int) Math.min(delay / BUCKET, BUCKETS - 1));
      }
    }
  }
}
