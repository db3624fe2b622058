import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.api.common.accumulators.LongMaximum;
import org.apache.flink.api.common.accumulators.LongMinimum;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.connector.datagen.source.GeneratorFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.types.LongValue;
import org.apache.flink.util.Collector;

/** The graph of examples/wordcount: 2 sources with chained splitters, 2 counters, 1 writer. */
final class WordCount {
  static final int PARALLELISM = 2;

  private static final String FIRST_LINE = "first-line";
  private static final String WRITTEN = "written";

  private WordCount() {}

  /** Runs the job, and returns the time from its first line until its output was written. */
  static Duration run(StreamExecutionEnvironment env, String input, int passes, String output)
      throws Exception {
    long lines = (long) passes * readLines(input).length;
    env.setParallelism(PARALLELISM)
        .fromSource(
            new DataGeneratorSource<>(new Lines(input), lines, Types.STRING),
            WatermarkStrategy.noWatermarks(),
            "lines")
        .flatMap(new Split())
        .keyBy(word -> word, Types.STRING)
        .process(new Count())
        .global()
        .transform("write", Types.VOID, new Write(output))
        .setParallelism(1);
    JobExecutionResult result = env.execute("wordcount");
    long start = result.getAccumulatorResult(FIRST_LINE);
    long end = result.getAccumulatorResult(WRITTEN);
    return Duration.ofMillis(end - start);
  }

  private static String[] readLines(String path) throws IOException {
    String text = Files.readString(Path.of(path));
    return text.substring(text.startsWith("\ufeff") ? 1 : 0).split("\n");
  }

  /** Serves a file's lines from memory, round and round. */
  private static final class Lines implements GeneratorFunction<Long, String> {
    private static final long serialVersionUID = 1;
    private final String path;
    private transient String[] lines;

    Lines(String path) {
      this.path = path;
    }

    @Override
    public void open(SourceReaderContext context) throws IOException {
      lines = readLines(path);
    }

    @Override
    public String map(Long index) {
      return lines[(int) (index % lines.length)];
    }
  }

  private static final class Split extends RichFlatMapFunction<String, String> {
    private static final long serialVersionUID = 1;
    private static final String WIDE_SPACES = "\u0085\u00a0\u1680\u2028\u2029\u202f\u205f\u3000";
    private transient boolean started;

    @Override
    public void flatMap(String line, Collector<String> out) {
      if (!started) {
        started = true;
        getRuntimeContext().addAccumulator(FIRST_LINE, new LongMinimum(System.currentTimeMillis()));
      }
      int start = 0;
      for (int i = 0; i < line.length(); i++) {
        if (isSpace(line.charAt(i))) {
          if (start < i) {
            out.collect(line.substring(start, i));
          }
          start = i + 1;
        }
      }
      if (start < line.length()) {
        out.collect(line.substring(start));
      }
    }

    /** Unicode's White_Space property, which Character.isWhitespace is not. */
    private static boolean isSpace(char c) {
      if (c < 0x80) {
        return c <= ' ' && (c == ' ' || c >= '\t' && c <= '\r');
      }
      return c >= 0x2000 && c <= 0x200a || WIDE_SPACES.indexOf(c) >= 0;
    }
  }

  /** Counts in keyed state, and emits each word's line of output at the end of the input. */
  private static final class Count extends KeyedProcessFunction<String, String, String> {
    private static final long serialVersionUID = 1;
    private transient ValueState<LongValue> state;

    @Override
    public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("count", LongValue.class));
    }

    @Override
    public void processElement(String word, Context context, Collector<String> out)
        throws IOException {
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
      out.collect(context.getCurrentKey() + "\t" + state.value().getValue() + "\n");
    }
  }

  private static final class Write extends AbstractStreamOperator<Void>
      implements OneInputStreamOperator<String, Void>, BoundedOneInput {
    private static final long serialVersionUID = 1;
    private final String path;
    private final StringBuilder text = new StringBuilder();

    Write(String path) {
      this.path = path;
    }

    @Override
    public void processElement(StreamRecord<String> line) {
      text.append(line.getValue());
    }

    @Override
    public void endInput() throws IOException {
      Files.writeString(Path.of(path), text);
      getRuntimeContext().addAccumulator(WRITTEN, new LongMaximum(System.currentTimeMillis()));
    }
  }
}
