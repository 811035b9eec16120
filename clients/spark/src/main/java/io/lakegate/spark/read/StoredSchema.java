package io.lakegate.spark.read;

import io.lakegate.spark.table.TableField;
import java.util.List;
import java.util.Optional;
import java.util.function.BiPredicate;
import java.util.function.Function;
import org.apache.parquet.schema.GroupType;
import org.apache.parquet.schema.LogicalTypeAnnotation;
import org.apache.parquet.schema.MessageType;
import org.apache.parquet.schema.Type;

/** Finds a table's fields in one file's Parquet schema. */
final class StoredSchema {
  private final MessageType root;
  private final boolean goesByIds;

  StoredSchema(MessageType root, boolean findsColumnsById) {
    this.root = root;
    goesByIds =
        findsColumnsById && root.getFields().stream().anyMatch(column -> column.getId() != null);
  }

  Optional<Type> column(TableField field) {
    return member(root, field);
  }

  Optional<Type> member(GroupType struct, TableField field) {
    return goesByIds
        ? struct.getFields().stream()
            .filter(each -> each.getId() != null && each.getId().intValue() == field.id())
            .findFirst()
        : named(struct.getFields(), Type::getName, field);
  }

  /** A name in the same case wins. */
  static <T> Optional<T> named(List<T> stored, Function<T, String> nameOf, TableField field) {
    Function<BiPredicate<String, String>, Optional<T>> find =
        isSame ->
            stored.stream()
                .filter(
                    each ->
                        field.storedNames().stream()
                            .anyMatch(name -> isSame.test(name, nameOf.apply(each))))
                .findFirst();
    return find.apply(String::equals).or(() -> find.apply(String::equalsIgnoreCase));
  }

  /** By Parquet's rules for the lists of old writers, which have fewer levels. */
  static Type elementOf(Type list) {
    if (!LogicalTypeAnnotation.listType().equals(list.getLogicalTypeAnnotation())) {
      return list;
    }
    Type repeated = list.asGroupType().getType(0);
    boolean isWrapper =
        !repeated.isPrimitive()
            && repeated.asGroupType().getFieldCount() == 1
            && !repeated.asGroupType().getType(0).isRepetition(Type.Repetition.REPEATED)
            && !List.of("array", list.getName() + "_tuple").contains(repeated.getName());
    return isWrapper ? repeated.asGroupType().getType(0) : repeated;
  }

  /** A map's key is part 0, and its value part 1. */
  static Type partOf(Type map, int part) {
    return map.asGroupType().getType(0).asGroupType().getType(part);
  }

  /** Spark refuses a file that marks a column as UUID, and reads the same bytes unmarked. */
  MessageType forSpark() {
    return new MessageType(
        root.getName(), root.getFields().stream().map(StoredSchema::unmarked).toList());
  }

  private static Type unmarked(Type type) {
    // Unmarked, a shredded UUID would become a binary.
    if (type.getLogicalTypeAnnotation()
        instanceof LogicalTypeAnnotation.VariantLogicalTypeAnnotation) {
      return type;
    }
    if (!type.isPrimitive()) {
      return type.asGroupType()
          .withNewFields(
              type.asGroupType().getFields().stream().map(StoredSchema::unmarked).toList());
    }
    boolean isUuid = LogicalTypeAnnotation.uuidType().equals(type.getLogicalTypeAnnotation());
    return isUuid ? type.asPrimitiveType().withLogicalTypeAnnotation(null) : type;
  }
}
