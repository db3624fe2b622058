import com.hazelcast.config.Config;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.jet.JetService;
import com.hazelcast.jet.aggregate.AggregateOperations;
import com.hazelcast.jet.config.JobConfig;
import com.hazelcast.jet.config.ProcessingGuarantee;
import com.hazelcast.jet.core.AppendableTraverser;
import com.hazelcast.jet.pipeline.Pipeline;
import com.hazelcast.jet.pipeline.ServiceFactories;
import com.hazelcast.jet.pipeline.SinkBuilder;
import com.hazelcast.jet.pipeline.SourceBuilder;
import java.time.Duration;
import java.util.Map;

/** Word count on one member of Hazelcast Jet. */
final class Main {
  private static volatile long started;
  private static volatile long written;

  private Main() {}

  public static void main(String[] args) {
    Job.serve(
        () -> {
          JetService jet = Hazelcast.newHazelcastInstance(settings()).getJet();
          return job -> wordCount(jet, job);
        });
  }

  private static Config settings() {
    var config = new Config();
    config.setProperty("hazelcast.phone.home.enabled", "false");
    config.setProperty("hazelcast.socket.bind.any", "false");
    config.getJetConfig().setEnabled(true);
    var network = config.getNetworkConfig().setPort(0);
    network.getInterfaces().setEnabled(true).addInterface(Job.LOOPBACK);
    network.getJoin().getAutoDetectionConfig().setEnabled(false);
    network.getJoin().getMulticastConfig().setEnabled(false);
    return config;
  }

  /** Returns the time from the first line until the output was written. */
  private static Duration wordCount(JetService jet, Job job) {
    var source =
        SourceBuilder.batch("lines", context -> new Lines(job.lines(), job.size()))
            .<String>fillBufferFn(Lines::fill)
            .build();
    var sink =
        SinkBuilder.sinkBuilder("write", context -> new StringBuilder())
            .<Map.Entry<String, Long>>receiveFn(
                (text, e) -> text.append(e.getKey()).append('\t').append(e.getValue()).append('\n'))
            .destroyFn(
                text -> {
                  job.write(text);
                  written = System.nanoTime();
                })
            .build();
    Pipeline pipeline = Pipeline.create();
    pipeline
        .readFrom(source)
        .flatMapUsingService(
            ServiceFactories.nonSharedService(context -> new AppendableTraverser<String>(64)),
            (words, line) -> {
              Words.split(line, words::append);
              return words;
            })
        .groupingKey(word -> word)
        .aggregate(AggregateOperations.counting())
        .writeTo(sink);
    var config =
        new JobConfig()
            .setProcessingGuarantee(ProcessingGuarantee.EXACTLY_ONCE)
            .setSnapshotIntervalMillis(1000);
    jet.newJob(pipeline, config).join();
    return Duration.ofNanos(written - started);
  }

  /** Serves lines from memory, round and round. */
  private static final class Lines {
    private final String[] lines;
    private final long count;
    private long next;

    Lines(String[] lines, long passes) {
      this.lines = lines;
      count = passes * lines.length;
    }

    void fill(SourceBuilder.SourceBuffer<String> out) {
      if (next == 0) {
        started = System.nanoTime();
      }
      for (long end = Math.min(count, next + 1024); next < end; next++) {
        out.add(lines[(int) (next % lines.length)]);
      }
      if (next == count) {
        out.close();
      }
    }
  }
}
