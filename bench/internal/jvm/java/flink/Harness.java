import java.io.IOException;
import java.io.Serializable;
import java.time.Duration;
import java.util.function.Consumer;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.api.common.accumulators.LongMaximum;
import org.apache.flink.api.common.accumulators.LongMinimum;
import org.apache.flink.api.common.functions.RuntimeContext;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.source.legacy.RichParallelSourceFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** The two ends of a job, which time it. */
@SuppressWarnings("deprecation") // DataGeneratorSource deals out its splits as tasks ask for them.
final class Harness {
  private static final String STARTED = "started";
  private static final String WRITTEN = "written";

  private Harness() {}

  /** Produces one task's share of a source. */
  interface Generator<T> extends Serializable {
    void run(int task, Consumer<T> out) throws IOException;
  }

  /** Returns a source whose tasks have fixed shares, so that they move through event time abreast. */
  static <T> DataStream<T> source(
      StreamExecutionEnvironment env, TypeInformation<T> type, Generator<T> generator) {
    return env.addSource(new Generated<>(generator), type);
  }

  /** Writes the lines, and returns the time from the first record, which leaves out deployment. */
  static Duration run(DataStream<String> lines, Job job) throws Exception {
    lines.global().transform("write", Types.VOID, new Write(job)).setParallelism(1);
    JobExecutionResult result = lines.getExecutionEnvironment().execute(job.name());
    long start = result.getAccumulatorResult(STARTED);
    long end = result.getAccumulatorResult(WRITTEN);
    return Duration.ofMillis(end - start);
  }

  static void startClock(RuntimeContext context) {
    context.addAccumulator(STARTED, new LongMinimum(System.currentTimeMillis()));
  }

  private static final class Generated<T> extends RichParallelSourceFunction<T> {
    private static final long serialVersionUID = 1;
    private final Generator<T> generator;

    Generated(Generator<T> generator) {
      this.generator = generator;
    }

    @Override
    public void run(SourceContext<T> context) throws IOException {
      startClock(getRuntimeContext());
      generator.run(
          getRuntimeContext().getTaskInfo().getIndexOfThisSubtask(),
          record -> {
            synchronized (context.getCheckpointLock()) {
              context.collect(record);
            }
          });
    }

    @Override
    public void cancel() {} // A job that fails ends the process.
  }

  private static final class Write extends AbstractStreamOperator<Void>
      implements OneInputStreamOperator<String, Void>, BoundedOneInput {
    private static final long serialVersionUID = 1;
    private final Job job;
    private final StringBuilder text = new StringBuilder();

    Write(Job job) {
      this.job = job;
    }

    @Override
    public void processElement(StreamRecord<String> line) {
      text.append(line.getValue()).append('\n');
    }

    @Override
    public void endInput() throws IOException {
      job.write(text);
      getRuntimeContext().addAccumulator(WRITTEN, new LongMaximum(System.currentTimeMillis()));
    }
  }
}
