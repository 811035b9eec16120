package io.lakegate.spark.catalog;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.client.Server;
import io.lakegate.spark.table.Snapshot;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import lakegate.v1.TableOuterClass.CreateTableRequest;
import lakegate.v1.TableOuterClass.GetTableRequest;
import lakegate.v1.TableOuterClass.RegisterTableRequest;
import lakegate.v1.TableOuterClass.Table;
import lakegate.v1.TableOuterClass.TableFormat;
import org.apache.spark.sql.catalyst.types.DataTypeUtils;
import org.apache.spark.sql.catalyst.util.CharVarcharUtils;
import org.apache.spark.sql.connector.catalog.CatalogV2Util;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.connector.catalog.TableInfo;
import org.apache.spark.sql.connector.catalog.constraints.Constraint;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.types.DataType;

/** What CREATE TABLE or REPLACE TABLE says of a table. */
public record Definition(TableInfo info) {
  /** Spark's own notes, which are no properties of the table. */
  private static final Set<String> NOTES =
      Set.of(
          TableCatalog.PROP_PROVIDER,
          TableCatalog.PROP_LOCATION,
          TableCatalog.PROP_OWNER,
          TableCatalog.PROP_COMMENT,
          TableCatalog.PROP_EXTERNAL,
          TableCatalog.PROP_IS_MANAGED_LOCATION);

  /** With a location and no columns, it gives a name to the table that lies there. */
  public Snapshot create(Server server, String name) {
    Table made;
    if (info.columns().length == 0 && !location().isEmpty()) {
      RegisterTableRequest request =
          RegisterTableRequest.newBuilder().setTable(name).setLocation(location()).build();
      made = server.once(call -> call.tables().registerTable(request)).getTable();
    } else {
      boolean isDelta = format() != TableFormat.TABLE_FORMAT_ICEBERG;
      CreateTableRequest request =
          CreateTableRequest.newBuilder()
              .setTable(name)
              .setFormat(format())
              .setSchema(Schemas.spell(info.schema(), isDelta))
              .addAllPartitionBy(spell(info.partitions()))
              .putAllProperties(properties(isDelta))
              .setLocation(location())
              .build();
      made = server.once(call -> call.tables().createTable(request)).getTable();
    }
    Snapshot table =
        Snapshot.load(
            server, GetTableRequest.newBuilder().setTable(name).setTableId(made.getTableId()));
    String comment = info.properties().get(TableCatalog.PROP_COMMENT);
    if (comment == null) {
      return table;
    }
    Alterations.apply(table, List.of(TableChange.setProperty(TableCatalog.PROP_COMMENT, comment)));
    return table.newest();
  }

  /**
   * A table is replaced in one version, which takes new rows but no other definition. What is left
   * unsaid stays.
   */
  void assertReplaces(LakegateTable table) {
    Table stored = table.snapshot().table();
    boolean isDelta = table.snapshot().layout().isDelta();
    DataType columns =
        CharVarcharUtils.replaceCharVarcharWithString(
            CatalogV2Util.v2ColumnsToStructType(table.columns()));
    String difference = null;
    if (format() != TableFormat.TABLE_FORMAT_UNSPECIFIED && format() != stored.getFormat()) {
      difference = "format";
    } else if (!DataTypeUtils.equalsIgnoreCaseAndNullability(
        CharVarcharUtils.replaceCharVarcharWithString(info.schema()), columns)) {
      difference = "columns";
    } else if (info.partitions().length > 0
        && !spell(info.partitions()).equals(spell(table.partitioning()))) {
      difference = "partitioning";
    } else if (!location().isEmpty() && !location().equals(stored.getLocation())) {
      difference = "location";
    } else if (properties(isDelta).entrySet().stream().anyMatch(each -> !isInForce(each, stored))) {
      difference = "properties";
    }
    if (difference != null) {
      throw LakegateException.unsupported(
          "REPLACE TABLE",
          "cannot change the " + difference + " of " + table.name() + "; alter or drop it first");
    }
  }

  private static boolean isInForce(Map.Entry<String, String> property, Table table) {
    return property
        .getValue()
        .equalsIgnoreCase(table.getPropertiesOrDefault(property.getKey(), ""));
  }

  /** A DataFrame's writer says {@code parquet} when it was given no format. */
  private TableFormat format() {
    String provider = info.properties().getOrDefault(TableCatalog.PROP_PROVIDER, "parquet");
    return switch (provider.toLowerCase(Locale.ROOT)) {
      case "delta" -> TableFormat.TABLE_FORMAT_DELTA;
      case "iceberg" -> TableFormat.TABLE_FORMAT_ICEBERG;
      case "parquet" -> TableFormat.TABLE_FORMAT_UNSPECIFIED;
      default ->
          throw LakegateException.unsupported(
              "USING " + provider, "is not supported; a table is delta or iceberg");
    };
  }

  String location() {
    String given = info.properties().getOrDefault(TableCatalog.PROP_LOCATION, "");
    return given
        .replaceFirst("^file:/*", "/")
        .replaceFirst("^s3[an]:", "s3:")
        .replaceFirst("(?<=.)/+$", "");
  }

  private Map<String, String> properties(boolean isDelta) {
    if (info.properties().containsKey(TableCatalog.PROP_COLLATION)) {
      throw LakegateException.unsupported("DEFAULT COLLATION", "is not supported");
    }
    Map<String, String> properties = new HashMap<>(info.properties());
    properties
        .keySet()
        .removeIf(key -> NOTES.contains(key) || key.startsWith(TableCatalog.OPTION_PREFIX));
    for (Constraint constraint : info.constraints()) {
      if (!isDelta) {
        throw LakegateException.unsupported("checkConstraints", "are not part of Iceberg");
      }
      properties.put(
          Alterations.propertyOf(constraint.name()), Alterations.conditionOf(constraint));
    }
    return properties;
  }

  private static List<String> spell(Transform[] partitioning) {
    return Arrays.stream(partitioning).map(Schemas::spell).toList();
  }
}
