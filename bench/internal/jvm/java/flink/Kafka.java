import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Reads the ad events from a topic that has a partition for each task. */
final class Kafka {
  private Kafka() {}

  static DataStream<String> lines(StreamExecutionEnvironment env, Job job) throws IOException {
    KafkaSource<String> source =
        KafkaSource.<String>builder()
            .setBootstrapServers(Files.readString(Path.of(job.input(), "broker")))
            .setTopics("events")
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setBounded(OffsetsInitializer.latest())
            .setProperty("max.poll.records", "5000")
            .setProperty("max.partition.fetch.bytes", "4194304")
            .setProperty("receive.buffer.bytes", "-1")
            .setValueOnlyDeserializer(new SimpleStringSchema())
            .build();
    return env.fromSource(source, WatermarkStrategy.noWatermarks(), "events").map(new Clocked());
  }

  /** Starts the clock at the first record. */
  private static final class Clocked extends RichMapFunction<String, String> {
    private static final long serialVersionUID = 1;
    private boolean started;

    @Override
    public String map(String line) {
      if (!started) {
        started = true;
        Harness.startClock(getRuntimeContext());
      }
      return line;
    }
  }
}
