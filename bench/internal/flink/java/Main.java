import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.function.Supplier;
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
 *
 * <p>The first two run a job for each line "INPUT tab PASSES tab OUTPUT", and answer with the time
 * that it took. The processes outlive their jobs, so that later jobs run on compiled code.
 */
final class Main {
  private static final String LOOPBACK = "127.0.0.1";

  private Main() {}

  public static void main(String[] args) {
    try {
      run(args);
    } catch (Exception e) {
      e.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0);
  }

  private static void run(String[] args) throws Exception {
    Configuration config = settings(Path.of(args[1]));
    switch (args[0]) {
      case "local" -> {
        config.set(TaskManagerOptions.NUM_TASK_SLOTS, WordCount.PARALLELISM);
        config.set(RestOptions.BIND_PORT, "0");
        serve(() -> StreamExecutionEnvironment.createLocalEnvironment(new Configuration(config)));
      }
      case "jobmanager" -> {
        int restPort = Integer.parseInt(args[3]);
        config.set(JobManagerOptions.PORT, Integer.parseInt(args[2]));
        config.set(RestOptions.PORT, restPort);
        new StandaloneSessionClusterEntrypoint(new Configuration(config)).startCluster();
        serve(() -> StreamExecutionEnvironment.createRemoteEnvironment(LOOPBACK, restPort, config));
      }
      case "taskmanager" -> {
        config.set(JobManagerOptions.PORT, Integer.parseInt(args[2]));
        config.set(TaskManagerOptions.NUM_TASK_SLOTS, 1);
        // This fills in the memory sizes that a distribution's start script would.
        TaskExecutorResourceUtils.adjustForLocalExecution(config);
        new Thread(() -> TaskManagerRunner.runTaskManagerProcessSecurely(config)).start();
        System.in.transferTo(OutputStream.nullOutputStream());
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
            Map.entry("jobmanager.rpc.address", LOOPBACK),
            Map.entry("jobmanager.bind-host", LOOPBACK),
            Map.entry("taskmanager.host", LOOPBACK),
            Map.entry("taskmanager.bind-host", LOOPBACK),
            Map.entry("rest.address", LOOPBACK),
            Map.entry("rest.bind-address", LOOPBACK),
            Map.entry("web.submit.enable", "false")));
  }

  private static void serve(Supplier<StreamExecutionEnvironment> environments) throws Exception {
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      String[] job = line.split("\t");
      // The job has a thread of its own, so that this one sees the end of the input at once.
      new Thread(() -> answer(environments.get(), job)).start();
    }
  }

  private static void answer(StreamExecutionEnvironment env, String[] job) {
    try {
      Duration took = WordCount.run(env, job[0], Integer.parseInt(job[1]), job[2]);
      System.out.println(took.toMillis() + "ms");
    } catch (Exception e) {
      e.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }
}
