import java.io.Serializable;
import java.time.Duration;
import java.time.Instant;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/** What the windowed jobs share. */
final class Windows {
  static final Duration SIZE = Duration.ofSeconds(10);

  private Windows() {}

  /** Gives a record's event time, in milliseconds. */
  interface Clock<T> extends Serializable {
    long time(T record);
  }

  static <T> DataStream<T> timed(DataStream<T> records, Duration outOfOrder, Clock<T> clock) {
    return records.assignTimestampsAndWatermarks(
        WatermarkStrategy.<T>forBoundedOutOfOrderness(outOfOrder)
            .withTimestampAssigner((record, previous) -> clock.time(record)));
  }

  static TumblingEventTimeWindows tumbling() {
    return TumblingEventTimeWindows.of(SIZE);
  }

  /** Returns a window's result as Spate's file sink writes it. */
  static String line(TimeWindow window, String members) {
    return "{\"window_end\":\"" + Instant.ofEpochMilli(window.getEnd()) + "\"," + members + "}";
  }

  /** Adds counts. The result is new, since objects are reused. */
  static <K> Tuple2<K, Long> add(Tuple2<K, Long> a, Tuple2<K, Long> b) {
    return Tuple2.of(a.f0, a.f1 + b.f1);
  }
}
