import java.io.IOException;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.connector.datagen.source.GeneratorFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.types.LongValue;
import org.apache.flink.util.Collector;

/** The graph of examples/wordcount: 2 sources with chained splitters, and 2 counters. */
final class WordCount {
  private WordCount() {}

  static DataStream<String> flatOut(StreamExecutionEnvironment env, Job job) throws IOException {
    long lines = job.size() * job.lines().length;
    return env.fromSource(
            new DataGeneratorSource<>(new Lines(job), lines, Types.STRING),
            WatermarkStrategy.noWatermarks(),
            "lines")
        .flatMap(new Split())
        .keyBy(word -> word, Types.STRING)
        .process(new Count<String>());
  }

  /** Serves a file's lines from memory, round and round. */
  private static final class Lines implements GeneratorFunction<Long, String> {
    private static final long serialVersionUID = 1;
    private final Job job;
    private transient String[] lines;

    Lines(Job job) {
      this.job = job;
    }

    @Override
    public void open(SourceReaderContext context) throws IOException {
      lines = job.lines();
    }

    @Override
    public String map(Long index) {
      return lines[(int) (index % lines.length)];
    }
  }

  private static final class Split extends RichFlatMapFunction<String, String> {
    private static final long serialVersionUID = 1;
    private transient boolean started;

    @Override
    public void flatMap(String line, Collector<String> out) {
      if (!started) {
        started = true;
        Harness.startClock(getRuntimeContext());
      }
      Words.split(line, out::collect);
    }
  }

  /** Counts in keyed state, and emits each word's line of output at the end of the input. */
  static class Count<T> extends KeyedProcessFunction<String, T, String> {
    private static final long serialVersionUID = 1;
    private transient ValueState<LongValue> state;

    @Override
    public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("count", LongValue.class));
    }

    @Override
    public void processElement(T word, Context context, Collector<String> out) throws IOException {
      LongValue count = state.value();
      if (count == null) {
        state.update(new LongValue(1));
        context.timerService().registerEventTimeTimer(Long.MAX_VALUE);
      } else {
        // The heap backend copies on read while a snapshot holds the value, so changing it in
        // place is safe, and saves a second lookup and a boxed Long.
        count.setValue(count.getValue() + 1);
      }
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<String> out)
        throws IOException {
      out.collect(context.getCurrentKey() + "\t" + state.value().getValue());
    }
  }
}
