package io.lakegate.spark.catalog;

import io.lakegate.spark.LakegateException;
import io.lakegate.spark.table.Snapshot;
import io.lakegate.spark.table.Sql;
import io.lakegate.spark.table.TableField;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import lakegate.v1.Alter.AlterTableRequest;
import lakegate.v1.Alter.Alteration;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.connector.catalog.constraints.Check;
import org.apache.spark.sql.connector.catalog.constraints.Constraint;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructField;

/** ALTER TABLE. */
public final class Alterations {
  private Alterations() {}

  /** All of them land in one version, or none. */
  public static void apply(Snapshot table, List<TableChange> changes) {
    AlterTableRequest.Builder request =
        AlterTableRequest.newBuilder()
            .setTable(table.name())
            .setTableId(table.id())
            .setWriter(table.server().writerName())
            .addAllAlterations(
                changes.stream()
                    .map(change -> of(change, table))
                    .filter(Objects::nonNull)
                    .toList());
    if (request.getAlterationsCount() > 0) {
      table
          .server()
          .write(
              call -> {
                request.setRequestId(call.requestId());
                return call.tables()
                    .alterTable(
                        (call.firstSentAt() == null
                                ? request
                                : request.setFirstSentAt(call.firstSentAt()))
                            .build());
              });
    }
  }

  /** Null if there is nothing to do. */
  private static Alteration of(TableChange change, Snapshot table) {
    Alteration.Builder result = Alteration.newBuilder();
    if (change instanceof TableChange.ColumnChange column) {
      return ofColumn(column, table);
    } else if (change instanceof TableChange.SetProperty set) {
      setProperty(result, set.property(), set.value());
    } else if (change instanceof TableChange.RemoveProperty removed
        && removed.property().equals(TableCatalog.PROP_COMMENT)) {
      setProperty(result, removed.property(), "");
    } else if (change instanceof TableChange.RemoveProperty removed) {
      result.getUnsetPropertyBuilder().setKey(removed.property());
    } else if (change instanceof TableChange.AddConstraint added) {
      result
          .getAddConstraintBuilder()
          .setName(added.constraint().name())
          .setCondition(conditionOf(added.constraint()));
    } else if (change instanceof TableChange.DropConstraint dropped) {
      if (dropped.ifExists() && !table.table().containsProperties(propertyOf(dropped.name()))) {
        return null;
      }
      result.getDropConstraintBuilder().setName(dropped.name());
    } else {
      throw refusal(change);
    }
    return result.build();
  }

  private static void setProperty(Alteration.Builder result, String key, String value) {
    if (key.equals(TableCatalog.PROP_LOCATION)) {
      throw LakegateException.unsupported(
          "SET LOCATION", "is not supported; register the table that lies there");
    } else if (key.equals(TableCatalog.PROP_COMMENT)) {
      result.getSetCommentBuilder().setComment(value);
    } else {
      result.getSetPropertyBuilder().setKey(key).setValue(value);
    }
  }

  private static Alteration ofColumn(TableChange.ColumnChange change, Snapshot table) {
    Alteration.Builder result = Alteration.newBuilder();
    String[] names = change.fieldNames();
    boolean isDelta = table.layout().isDelta();
    if (change instanceof TableChange.AddColumn added) {
      if (added.position() != null || added.defaultValue() != null) {
        throw LakegateException.unsupported(
            added.position() == null ? "DEFAULT" : "FIRST or AFTER",
            "cannot be given for a new column");
      }
      StructField field =
          DataTypes.createStructField(
              names[names.length - 1], added.dataType(), added.isNullable());
      result
          .getAddColumnBuilder()
          .setParent(Sql.path(Arrays.copyOf(names, names.length - 1)))
          .setDefinition(
              Schemas.spell(
                  added.comment() == null ? field : field.withComment(added.comment()), isDelta));
    } else if (change instanceof TableChange.RenameColumn renamed) {
      result.getRenameColumnBuilder().setColumn(Sql.path(names)).setNewName(renamed.newName());
    } else if (change instanceof TableChange.DeleteColumn dropped) {
      if (dropped.ifExists() && !has(table.layout().columns(), List.of(names))) {
        return null;
      }
      result.getDropColumnBuilder().setColumn(Sql.path(names));
    } else if (change instanceof TableChange.UpdateColumnType widened) {
      result
          .getWidenColumnBuilder()
          .setColumn(Sql.path(names))
          .setType(Schemas.spell(widened.newDataType(), true, isDelta));
    } else if (change instanceof TableChange.UpdateColumnComment commented) {
      result.getSetCommentBuilder().setColumn(Sql.path(names)).setComment(commented.newComment());
    } else {
      throw refusal(change);
    }
    return result.build();
  }

  private static boolean has(List<TableField> fields, List<String> path) {
    return path.isEmpty()
        || TableField.named(fields, path.get(0))
            .filter(field -> has(field.children(), path.subList(1, path.size())))
            .isPresent();
  }

  static String propertyOf(String constraint) {
    return "delta.constraints." + constraint.toLowerCase(Locale.ROOT);
  }

  static String conditionOf(Constraint constraint) {
    if (constraint instanceof Check check) {
      return check.predicateSql();
    }
    throw LakegateException.unsupported(
        constraint.getClass().getSimpleName(), "is not a constraint that Lakegate enforces");
  }

  private static LakegateException refusal(TableChange change) {
    return LakegateException.unsupported(
        change.getClass().getSimpleName(), "is not a change that Lakegate can make to a table");
  }
}
