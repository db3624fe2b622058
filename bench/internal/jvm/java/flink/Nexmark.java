import java.io.Serializable;
import java.time.Duration;
import org.apache.flink.api.common.functions.JoinFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.AllWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/** Nexmark's queries 5 and 8, on the events of package auction: each is an id, a key and a time. */
final class Nexmark {
  private static final Duration SLIDE = Duration.ofSeconds(2);
  private static final TypeInformation<Tuple2<Long, Long>> PAIR =
      Types.TUPLE(Types.LONG, Types.LONG);

  private Nexmark() {}

  private interface Events extends Serializable {
    Tuple3<Long, Long, Long> at(long i);
  }

  /** Counts each slide first, as Flink SQL would, so that a bid updates one window and not five. */
  static DataStream<String> hotItems(StreamExecutionEnvironment env, long size) {
    AllWindowFunction<Tuple2<Long, Long>, String, TimeWindow> report =
        (window, best, out) ->
            out.collect(Windows.line(window, "\"count\":" + best.iterator().next().f1));
    return events(env, size, i -> Tuple3.of(i, recent(i, i * 3 / 46, 2, 100), i / 92))
        .map(bid -> Tuple2.of(bid.f1, 1L), PAIR)
        .keyBy(bid -> bid.f0, Types.LONG)
        .window(TumblingEventTimeWindows.of(SLIDE))
        .reduce(Windows::add)
        .keyBy(slide -> slide.f0, Types.LONG)
        .window(SlidingEventTimeWindows.of(Windows.SIZE, SLIDE))
        .reduce(Windows::add)
        .windowAll(TumblingEventTimeWindows.of(SLIDE))
        .reduce((a, b) -> a.f1 >= b.f1 ? a : b.copy(), report, Types.STRING);
  }

  static DataStream<String> newSellers(StreamExecutionEnvironment env, long size) {
    JoinFunction<Tuple3<Long, Long, Long>, Tuple3<Long, Long, Long>, Tuple2<Long, Long>> match =
        (person, auction) -> Tuple2.of(1L, auction.f0);
    AllWindowFunction<Tuple2<Long, Long>, String, TimeWindow> report =
        (window, totals, out) -> {
          Tuple2<Long, Long> total = totals.iterator().next();
          out.collect(Windows.line(window, "\"count\":" + total.f0 + ",\"sum\":" + total.f1));
        };
    return events(env, size, i -> Tuple3.of(i, i, i / 2))
        .join(events(env, 3 * size, i -> Tuple3.of(i, recent(i, i / 3, 4, 1000), i / 6)))
        .where(person -> person.f1, Types.LONG)
        .equalTo(auction -> auction.f1, Types.LONG)
        .window(Windows.tumbling())
        .apply(match, PAIR)
        .windowAll(Windows.tumbling())
        .reduce((a, b) -> Tuple2.of(a.f0 + b.f0, a.f1 + b.f1), report, Types.STRING);
  }

  private static DataStream<Tuple3<Long, Long, Long>> events(
      StreamExecutionEnvironment env, long count, Events events) {
    DataStream<Tuple3<Long, Long, Long>> source =
        Harness.source(
            env,
            Types.TUPLE(Types.LONG, Types.LONG, Types.LONG),
            (task, out) -> {
              for (long i = task; i < count; i += Job.PARALLELISM) {
                out.accept(events.at(i));
              }
            });
    return Windows.timed(source, Duration.ofSeconds(1), event -> event.f2);
  }

  private static long recent(long i, long latest, int coldOneIn, int span) {
    long random = (i * 0x9e3779b97f4a7c15L) >>> 33;
    if (random % coldOneIn != 0) {
      return latest / 100 * 100;
    }
    return Math.max(0, latest - random / coldOneIn % span);
  }
}
