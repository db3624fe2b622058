import java.io.File;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.shade.org.apache.zookeeper.server.NIOServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** Word count and a null bolt, acked, on one Storm worker. Its argument is a folder. */
final class Main {
  /** The running job's counts, one map for each task. They are read once every tuple is acked. */
  private static final Queue<Map<String, long[]>> COUNTS = new ConcurrentLinkedQueue<>();

  private static volatile String[] lines;
  private static volatile CompletableFuture<Duration> done;

  private Main() {}

  public static void main(String[] args) {
    Job.serve(
        () -> {
          LocalCluster cluster = start(new File(args[0], "zookeeper-" + System.nanoTime()));
          return job -> run(cluster, job);
        });
  }

  /** Starts a ZooKeeper too, since LocalCluster's own would listen on every interface. */
  private static LocalCluster start(File dir) throws Exception {
    var zooKeeper = new NIOServerCnxnFactory();
    zooKeeper.configure(new InetSocketAddress(Job.LOOPBACK, 0), 0);
    zooKeeper.startup(new ZooKeeperServer(dir, dir, 2000));
    return new LocalCluster.Builder()
        .withSupervisors(1)
        .withDaemonConf(Config.STORM_ZOOKEEPER_SERVERS, List.of(Job.LOOPBACK))
        .withDaemonConf(Config.STORM_ZOOKEEPER_PORT, zooKeeper.getLocalPort())
        .withDaemonConf(Config.STORM_LOCAL_HOSTNAME, Job.LOOPBACK)
        .build();
  }

  /** Returns the time from the first emit to the last ack. */
  private static Duration run(LocalCluster cluster, Job job) throws Exception {
    COUNTS.clear();
    done = new CompletableFuture<>();
    var builder = new TopologyBuilder();
    if (job.name().equals("null")) {
      lines = new String[] {"some data"};
      builder.setBolt("null", new Null()).localOrShuffleGrouping("lines");
    } else {
      lines = job.lines();
      builder.setBolt("split", new Split()).localOrShuffleGrouping("lines");
      builder.setBolt("count", new Count(), Job.PARALLELISM).fieldsGrouping("split", new Fields("word"));
    }
    builder.setSpout("lines", new Lines(job.size() * lines.length));
    String name = job.name() + System.nanoTime();
    Config config = tuning();
    // With no bound, the spout, the bolts and the acker can all wait for each other's full queues.
    config.setMaxSpoutPending(job.name().equals("null") ? 40_000 : 2_000);
    cluster.submitTopology(name, config, builder.createTopology());
    Duration took = done.get();
    var text = new StringBuilder();
    COUNTS.forEach(task -> task.forEach((word, n) -> text.append(word + "\t" + n[0] + "\n")));
    job.write(text);
    var now = new KillOptions();
    now.set_wait_secs(0);
    cluster.killTopologyWithOpts(name, now);
    return took;
  }

  /** The settings of Storm's own storm-perf, but for busy waits, which need a core for each thread. */
  private static Config tuning() {
    var config = new Config();
    config.setNumWorkers(1);
    config.setNumAckers(1);
    config.setMessageTimeoutSecs(300);
    config.put(Config.TOPOLOGY_PRODUCER_BATCH_SIZE, 1000);
    config.put(Config.TOPOLOGY_EXECUTOR_RECEIVE_BUFFER_SIZE, 50_000);
    config.put(Config.TOPOLOGY_SPOUT_RECVQ_SKIPS, 8);
    config.put(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true);
    config.put(Config.TOPOLOGY_STATS_SAMPLE_RATE, 0.0005);
    return config;
  }

  private static final class Lines extends BaseRichSpout {
    private static final long serialVersionUID = 1;
    private final long count;
    private transient SpoutOutputCollector out;
    private long next;
    private long acked;
    private long start;

    Lines(long count) {
      this.count = count;
    }

    @Override
    public void open(Map<String, Object> config, TopologyContext task, SpoutOutputCollector out) {
      this.out = out;
    }

    @Override
    public void nextTuple() {
      if (next == 0) {
        start = System.nanoTime();
      }
      if (next < count) {
        out.emit(new Values(lines[(int) (next % lines.length)]), next++);
      }
    }

    @Override
    public void ack(Object id) {
      if (++acked == count) {
        done.complete(Duration.ofNanos(System.nanoTime() - start));
      }
    }

    @Override
    public void fail(Object id) {
      done.completeExceptionally(new IllegalStateException("tuple " + id + " failed"));
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("line"));
    }
  }

  private static final class Split extends BaseBasicBolt {
    private static final long serialVersionUID = 1;

    @Override
    public void execute(Tuple line, BasicOutputCollector out) {
      Words.split(line.getString(0), word -> out.emit(new Values(word)));
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("word"));
    }
  }

  private static class Count extends BaseBasicBolt {
    private static final long serialVersionUID = 1;
    final HashMap<String, long[]> counts = new HashMap<>();

    @Override
    public void prepare(Map<String, Object> config, TopologyContext task) {
      COUNTS.add(counts);
    }

    @Override
    public void execute(Tuple word, BasicOutputCollector out) {
      counts.computeIfAbsent(word.getString(0), unseen -> new long[1])[0]++;
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
  }

  /** Counts its tuples, and looks at none. */
  private static final class Null extends Count {
    private static final long serialVersionUID = 1;
    private final long[] tuples = new long[1];

    Null() {
      counts.put("tuples", tuples);
    }

    @Override
    public void execute(Tuple tuple, BasicOutputCollector out) {
      tuples[0]++;
    }
  }
}
