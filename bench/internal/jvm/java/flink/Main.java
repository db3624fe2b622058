import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.JobManagerOptions;
import org.apache.flink.configuration.RestOptions;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint;
import org.apache.flink.runtime.taskexecutor.TaskExecutorResourceUtils;
import org.apache.flink.runtime.taskexecutor.TaskManagerRunner;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * One Flink process, which ends when its standard input does.
 *
 * <pre>
 * Main local DIR                          a whole Flink in one process
 * Main jobmanager DIR RPC_PORT REST_PORT
 * Main taskmanager DIR RPC_PORT           one slot
 * </pre>
 */
final class Main {
  private Main() {}

  public static void main(String[] args) {
    Job.serve(() -> start(args));
  }

  private static Job.Runner start(String[] args) throws Exception {
    Configuration config = settings(Path.of(args[1]));
    switch (args[0]) {
      case "local" -> {
        config.set(TaskManagerOptions.NUM_TASK_SLOTS, Job.PARALLELISM);
        config.set(RestOptions.BIND_PORT, "0");
        return job ->
            run(StreamExecutionEnvironment.createLocalEnvironment(new Configuration(config)), job);
      }
      case "jobmanager" -> {
        int restPort = Integer.parseInt(args[3]);
        config.set(JobManagerOptions.PORT, Integer.parseInt(args[2]));
        config.set(RestOptions.PORT, restPort);
        new StandaloneSessionClusterEntrypoint(new Configuration(config)).startCluster();
        return job ->
            run(StreamExecutionEnvironment.createRemoteEnvironment(Job.LOOPBACK, restPort, config), job);
      }
      case "taskmanager" -> {
        config.set(JobManagerOptions.PORT, Integer.parseInt(args[2]));
        config.set(TaskManagerOptions.NUM_TASK_SLOTS, 1);
        // This fills in the memory sizes that a distribution's start script would.
        TaskExecutorResourceUtils.adjustForLocalExecution(config);
        new Thread(() -> TaskManagerRunner.runTaskManagerProcessSecurely(config)).start();
        return null; // Jobs go to the job manager.
      }
      default -> throw new IllegalArgumentException("unknown role " + args[0]);
    }
  }

  private static Configuration settings(Path dir) {
    return Configuration.fromMap(
        Map.ofEntries(
            Map.entry("pipeline.object-reuse", "true"),
            Map.entry("pipeline.generic-types", "false"), // Fail rather than fall back to Kryo.
            Map.entry("state.backend.type", "hashmap"),
            Map.entry("execution.checkpointing.interval", "1 s"),
            Map.entry("execution.checkpointing.dir", dir.resolve("checkpoints").toUri().toString()),
            Map.entry("restart-strategy.type", "none"),
            Map.entry("taskmanager.memory.network.min", "128 mb"),
            Map.entry("taskmanager.memory.network.max", "128 mb"),
            Map.entry("jobmanager.rpc.address", Job.LOOPBACK),
            Map.entry("jobmanager.bind-host", Job.LOOPBACK),
            Map.entry("taskmanager.host", Job.LOOPBACK),
            Map.entry("taskmanager.bind-host", Job.LOOPBACK),
            Map.entry("rest.address", Job.LOOPBACK),
            Map.entry("rest.bind-address", Job.LOOPBACK),
            Map.entry("web.submit.enable", "false")));
  }

  private static Duration run(StreamExecutionEnvironment env, Job job) throws Exception {
    env.setParallelism(Job.PARALLELISM);
    return switch (job.name()) {
      case "wordcount" -> Harness.run(WordCount.flatOut(env, job), job);
      case "latency" -> Latency.run(env, job);
      case "ads" -> Harness.run(Ads.views(env, job), job);
      case "kafka" -> Harness.run(Ads.views(Kafka.lines(env, job), job), job);
      case "nexmark5" -> Harness.run(Nexmark.hotItems(env, job.size()), job);
      case "nexmark8" -> Harness.run(Nexmark.newSellers(env, job.size()), job);
      default -> throw new IllegalArgumentException("unknown job " + job.name());
    };
  }
}
