package io.lakegate.spark.read;

import static io.lakegate.spark.table.Seqs.list;

import io.lakegate.spark.LakegateConflictException;
import io.lakegate.spark.table.FileLayout;
import io.lakegate.spark.table.ForeignOptions;
import io.lakegate.spark.table.Snapshot;
import io.lakegate.spark.table.TableField;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.catalyst.expressions.Expression;
import org.apache.spark.sql.connector.expressions.filter.Predicate;
import org.apache.spark.sql.connector.read.Scan;
import org.apache.spark.sql.connector.read.SupportsPushDownRequiredColumns;
import org.apache.spark.sql.internal.connector.SupportsPushDownCatalystFilters;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import scala.collection.immutable.Seq;

/** Takes a query's columns and filters. Filters only choose files, so Spark gets them all back. */
public final class TableScanBuilder
    implements SupportsPushDownCatalystFilters, SupportsPushDownRequiredColumns {
  private final Snapshot snapshot;
  private final WholeFiles skipped;
  private List<Expression> filters = List.of();
  private StructType schema = new StructType();

  /** With {@code skipped}, a file all of whose rows match is not read, and its path goes there. */
  public TableScanBuilder(Snapshot snapshot, CaseInsensitiveStringMap options, WholeFiles skipped) {
    ForeignOptions.refuse(options, snapshot.layout());
    this.snapshot = snapshot;
    this.skipped = skipped;
  }

  @Override
  public Seq<Expression> pushFilters(Seq<Expression> given) {
    filters = List.copyOf(list(given));
    return given;
  }

  @Override
  public Predicate[] pushedFilters() {
    return new Predicate[0];
  }

  @Override
  public void pruneColumns(StructType required) {
    FileLayout layout = snapshot.layout();
    List<String> hidden =
        List.of(layout.fileColumn(), layout.positionColumn(), layout.rowIdColumn());
    for (StructField field : required.fields()) {
      if (!hidden.contains(field.name()) && !fits(field, layout.columns())) {
        String detail =
            "the column "
                + field.name()
                + " of "
                + snapshot.name()
                + " has changed since the query was made";
        throw new LakegateConflictException("METADATA_CHANGED", detail, Map.of());
      }
    }
    schema = required;
  }

  private static boolean fits(StructField wanted, List<TableField> fields) {
    return TableField.named(fields, wanted.name())
        .filter(field -> fits(wanted.dataType(), field))
        .isPresent();
  }

  private static boolean fits(DataType wanted, TableField field) {
    List<TableField> children = field.children();
    if (wanted instanceof StructType struct) {
      return field.is("struct")
          && Arrays.stream(struct.fields()).allMatch(member -> fits(member, children));
    } else if (wanted instanceof ArrayType array) {
      return field.is("array") && fits(array.elementType(), children.get(0));
    } else if (wanted instanceof MapType map) {
      return field.is("map")
          && fits(map.keyType(), children.get(0))
          && fits(map.valueType(), children.get(1));
    }
    return wanted.equals(field.sparkType());
  }

  @Override
  public Scan build() {
    return new TableScan(snapshot, schema, filters, skipped);
  }
}
