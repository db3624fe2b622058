import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.BufferedWriter;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStreamWriter;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.StringTokenizer;

/** Splits lines into words. It speaks the protocol itself, and needs only Gson. */
public final class Split {
  private record Handshake(String pidDir) {}

  private record Tuple(String id, String stream, List<Object> tuple) {}

  private final Gson gson = new Gson();
  private final BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
  private final Writer out = new BufferedWriter(new OutputStreamWriter(System.out, UTF_8));

  public static void main(String[] args) throws IOException {
    new Split().run();
  }

  private void run() throws IOException {
    long pid = ProcessHandle.current().pid();
    Files.createFile(Path.of(receive(Handshake.class).pidDir(), Long.toString(pid)));
    send(Map.of("pid", pid));
    for (Tuple tuple = receive(Tuple.class); tuple != null; tuple = receive(Tuple.class)) {
      if (tuple.stream().equals("__heartbeat")) {
        send(Map.of("command", "sync"));
      } else {
        process(tuple);
      }
    }
  }

  private void process(Tuple line) throws IOException {
    for (var words = new StringTokenizer((String) line.tuple().get(0)); words.hasMoreTokens(); ) {
      send(Map.of("command", "emit", "tuple", List.of(words.nextToken()), "anchors", List.of(line.id()), "need_task_ids", false));
    }
    send(Map.of("command", "ack", "id", line.id()));
  }

  /** Returns the next message, or null at the end. Output is held while there is more input. */
  private <T> T receive(Class<T> type) throws IOException {
    if (!in.ready()) {
      out.flush();
    }
    String json = in.readLine();
    in.readLine(); // "end"
    return gson.fromJson(json, type);
  }

  private void send(Map<String, Object> message) throws IOException {
    out.write(gson.toJson(message));
    out.write("\nend\n");
  }
}
