import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The Yahoo streaming benchmark: parse, filter, look up, and count in windows. */
final class Ads {
  private static final JsonFactory JSON = new JsonFactory();
  private static final TypeInformation<Tuple2<String, Long>> PAIR =
      Types.TUPLE(Types.STRING, Types.LONG);

  private Ads() {}

  static DataStream<String> views(StreamExecutionEnvironment env, Job job) throws IOException {
    DataStream<String> lines =
        Harness.source(
            env,
            Types.STRING,
            (task, out) -> {
              Path path = Path.of(job.input(), "events-" + task + ".jsonl");
              try (BufferedReader file = Files.newBufferedReader(path)) {
                file.lines().forEach(out);
              }
            });
    return views(lines, job);
  }

  static DataStream<String> views(DataStream<String> lines, Job job) throws IOException {
    var campaigns = new HashMap<String, String>();
    for (String row : Files.readAllLines(Path.of(job.input(), "campaigns.csv"))) {
      campaigns.put(row.split(",")[0], row.split(",")[1]);
    }
    DataStream<Tuple2<String, Long>> views =
        lines.flatMap((line, out) -> attribute(line, campaigns, out), PAIR);
    return Windows.timed(views, Duration.ofSeconds(5), view -> view.f1)
        .map(view -> Tuple2.of(view.f0, 1L), PAIR)
        .keyBy(view -> view.f0, Types.STRING)
        .window(Windows.tumbling())
        .reduce(Windows::add, Ads::report, Types.STRING);
  }

  /** Emits the campaign and time of a view. It builds no tree, and no string that it does not need. */
  private static void attribute(
      String line, HashMap<String, String> campaigns, Collector<Tuple2<String, Long>> out)
      throws IOException {
    String ad = null;
    boolean view = false;
    long time = 0;
    try (JsonParser parser = JSON.createParser(line)) {
      parser.nextToken();
      for (String name; (name = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (name) {
          case "ad_id" -> ad = parser.getText();
          case "event_type" -> view = parser.getText().equals("view");
          case "event_time" -> time = parser.getLongValue();
          default -> parser.skipChildren();
        }
      }
    }
    String campaign = view ? campaigns.get(ad) : null;
    if (campaign != null) {
      out.collect(Tuple2.of(campaign, time));
    }
  }

  private static void report(
      String campaign, TimeWindow window, Iterable<Tuple2<String, Long>> total, Collector<String> out) {
    long views = total.iterator().next().f1;
    out.collect(Windows.line(window, "\"campaign_id\":\"" + campaign + "\",\"views\":" + views));
  }
}
