import java.util.function.Consumer;

/** Splits text where Go's strings.Fields does, with no regular expression. */
final class Words {
  private static final String WIDE_SPACES = "\u0085\u00a0\u1680\u2028\u2029\u202f\u205f\u3000";

  private Words() {}

  static void split(String line, Consumer<String> out) {
    int start = 0;
    for (int i = 0; i < line.length(); i++) {
      if (isSpace(line.charAt(i))) {
        if (start < i) {
          out.accept(line.substring(start, i));
        }
        start = i + 1;
      }
    }
    if (start < line.length()) {
      out.accept(line.substring(start));
    }
  }

  /** Unicode's White_Space property, which Character.isWhitespace is not. */
  private static boolean isSpace(char c) {
    if (c < 0x80) {
      return c <= ' ' && (c == ' ' || c >= '\t' && c <= '\r');
    }
    return c <= 0x3000 && (c >= 0x2000 && c <= 0x200a || WIDE_SPACES.indexOf(c) >= 0);
  }
}
