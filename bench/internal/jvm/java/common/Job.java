import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.Serializable;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;

/** One run of a piece of work, as package work describes it. */
record Job(String name, String input, long size, String output) implements Serializable {
  static final String LOOPBACK = "127.0.0.1";
  static final int PARALLELISM = 2;

  /** Runs a job, and returns the time that it is judged by. */
  interface Runner {
    Duration run(Job job) throws Exception;
  }

  /** Starts a system. */
  interface Starter {
    Runner start() throws Exception;
  }

  /**
   * Runs a job for each line of standard input, which has its fields between tabs, and answers with
   * its time. The process outlives its jobs, so that later ones run on compiled code. It ends when
   * its input does, or at the first failure.
   */
  static void serve(Starter starter) {
    PrintStream answers = System.out;
    System.setOut(System.err);
    try {
      Runner runner = starter.start();
      var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      for (String line; (line = requests.readLine()) != null; ) {
        String[] fields = line.split("\t");
        var job = new Job(fields[0], fields[1], Long.parseLong(fields[2]), fields[3]);
        // The job has a thread of its own, so that this one sees the end of the input at once.
        new Thread(() -> job.answer(runner, answers)).start();
      }
      Runtime.getRuntime().halt(0);
    } catch (Exception | LinkageError e) {
      fail(e);
    }
  }

  private void answer(Runner runner, PrintStream answers) {
    try {
      answers.println(runner.run(this).toNanos() + "ns");
    } catch (Exception | LinkageError e) {
      fail(e);
    }
  }

  static void fail(Throwable reason) {
    reason.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  String[] lines() throws IOException {
    return Files.readString(Path.of(input)).split("\n");
  }

  void write(CharSequence text) throws IOException {
    Files.writeString(Path.of(output), text);
  }
}
