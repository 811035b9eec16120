package io.lakegate.spark.table;

import io.lakegate.spark.LakegateException;
import java.util.List;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * Options of Delta's and Iceberg's own connectors that change which rows are meant. Ignoring one
 * would be wrong.
 */
public final class ForeignOptions {
  private static final List<String> OPTIONS =
      List.of(
          "readChangeFeed",
          "readChangeData",
          "startingVersion",
          "startingTimestamp",
          "txnAppId",
          "txnVersion",
          "dataChange",
          "snapshot-id",
          "as-of-timestamp",
          "start-snapshot-id",
          "end-snapshot-id",
          "branch",
          "tag",
          "validate-from-snapshot-id");
  private static final List<String> DELTA_SETTINGS =
      List.of("spark.databricks.delta.write.txnAppId");
  private static final List<String> ICEBERG_SETTINGS = List.of("spark.wap.branch", "spark.wap.id");

  private ForeignOptions() {}

  public static void refuse(CaseInsensitiveStringMap options, FileLayout layout) {
    for (String option : OPTIONS) {
      if (options.containsKey(option)) {
        throw LakegateException.unsupported(option, "is not an option of Lakegate's tables");
      }
    }
    for (String setting : layout.isDelta() ? DELTA_SETTINGS : ICEBERG_SETTINGS) {
      if (SQLConf.get().contains(setting)) {
        throw LakegateException.unsupported(
            setting, "is set, and Lakegate's tables would not follow it");
      }
    }
  }
}
