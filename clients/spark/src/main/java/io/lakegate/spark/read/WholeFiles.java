package io.lakegate.spark.read;

import io.lakegate.spark.table.Condition;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The files that a DELETE drops unread, since metadata proves its exact condition for all their
 * rows.
 */
public record WholeFiles(Condition condition, Set<String> paths) {
  public WholeFiles(Condition condition) {
    this(condition, ConcurrentHashMap.newKeySet());
  }
}
