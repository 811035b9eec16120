package io.lakegate.spark;

import java.util.Map;

/** Something that the statement read has changed. It changed no row, and can be run again. */
public final class LakegateConflictException extends LakegateException {
  private static final long serialVersionUID = 1L;

  public LakegateConflictException(String reason, String detail, Map<String, String> metadata) {
    super(
        reason,
        metadata.containsKey("row") ? detail + "; the row is " + metadata.get("row") : detail,
        metadata);
  }

  /** The version that came first, or null. */
  public Long winningVersion() {
    String version = metadata().get("winningVersion");
    return version == null ? null : Long.valueOf(version);
  }

  /** Who wrote that version, or null. */
  public String winningWriter() {
    return metadata().get("winningWriter");
  }

  /** One changed row as JSON. Null if metadata decided, or the caller may not read the table. */
  public String row() {
    return metadata().get("row");
  }
}
