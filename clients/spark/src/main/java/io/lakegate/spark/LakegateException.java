package io.lakegate.spark;

import java.util.Map;

/** A refusal by the server or the plug-in. Its message starts with the reason. */
public class LakegateException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final String reason;
  private final Map<String, String> metadata;

  public LakegateException(String reason, String detail, Map<String, String> metadata) {
    super(detail.startsWith(reason) ? detail : reason + ": " + detail);
    this.reason = reason;
    this.metadata = Map.copyOf(metadata);
  }

  public LakegateException(String reason, String detail) {
    this(reason, detail, Map.of());
  }

  /** Refuses a feature by its name. */
  public static LakegateException unsupported(String feature, String detail) {
    return new LakegateException(
        "UNSUPPORTED_FEATURE", feature + " " + detail, Map.of("feature", feature));
  }

  /**
   * Such as {@code CONSTRAINT_VIOLATED}. After {@code OUTCOME_UNKNOWN}, the write may have
   * committed.
   */
  public String reason() {
    return reason;
  }

  public Map<String, String> metadata() {
    return metadata;
  }

  public boolean is(String wanted) {
    return reason.equals(wanted);
  }
}
