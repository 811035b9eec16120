package io.lakegate.spark.read;

import io.lakegate.spark.table.TableField;
import io.lakegate.spark.table.Values;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.apache.parquet.schema.Type;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.execution.vectorized.ColumnVectorUtils;
import org.apache.spark.sql.execution.vectorized.ConstantColumnVector;
import org.apache.spark.sql.execution.vectorized.WritableColumnVector;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarArray;
import org.apache.spark.sql.vectorized.ColumnarMap;
import org.apache.spark.unsafe.types.UTF8String;

/** Makes the values that a query wants out of those that one file stores. */
final class Projection {
  private static final UnaryOperator<ColumnVector> AS_IS = UnaryOperator.identity();

  private final StoredSchema schema;
  private final Map<Integer, String> constants;

  /**
   * How to read one field.
   *
   * @param stored what to ask Spark's reader for, with the file's own names
   */
  record Reading(DataType stored, UnaryOperator<ColumnVector> view) {}

  /** The file's partition fixes the fields in {@code constants}, by id. */
  Projection(StoredSchema schema, Map<Integer, String> constants) {
    this.schema = schema;
    this.constants = constants;
  }

  /** What a field reads as without being stored. */
  ColumnVector absent(TableField field, DataType wanted) {
    return constant(
        Values.parse(constants.getOrDefault(field.id(), field.initialDefault()), wanted), wanted);
  }

  static ColumnVector constant(Object value, DataType type) {
    ConstantColumnVector vector = new ConstantColumnVector(1, type);
    if (value == null) {
      vector.setNull();
    } else {
      ColumnVectorUtils.populate(vector, new GenericInternalRow(new Object[] {value}), 0);
    }
    return vector;
  }

  /** {@code wanted} is the field's type, less the members that the query does not use. */
  Reading of(TableField field, DataType wanted, Type stored) {
    if (wanted instanceof StructType struct) {
      return ofStruct(field, struct, stored);
    } else if (wanted instanceof ArrayType array) {
      Reading element =
          of(field.children().get(0), array.elementType(), StoredSchema.elementOf(stored));
      return reading(
          DataTypes.createArrayType(element.stored),
          List.of(element),
          base -> arrayView(wanted, (WritableColumnVector) base, element));
    } else if (wanted instanceof MapType map) {
      Reading key = of(field.children().get(0), map.keyType(), StoredSchema.partOf(stored, 0));
      Reading value = of(field.children().get(1), map.valueType(), StoredSchema.partOf(stored, 1));
      return reading(
          DataTypes.createMapType(key.stored, value.stored),
          List.of(key, value),
          base -> mapView(wanted, (WritableColumnVector) base, key, value));
    }
    return field.is("uuid")
        ? new Reading(DataTypes.BinaryType, Projection::uuidView)
        : new Reading(wanted, AS_IS);
  }

  private Reading ofStruct(TableField field, StructType wanted, Type stored) {
    StructType asked = new StructType();
    List<Reading> members = new ArrayList<>();
    for (StructField each : wanted.fields()) {
      TableField member = TableField.named(field.children(), each.name()).orElseThrow();
      Type found =
          member.is("void") ? null : schema.member(stored.asGroupType(), member).orElse(null);
      Reading reading =
          found == null
              ? new Reading(DataTypes.IntegerType, unused -> absent(member, each.dataType()))
              : of(member, each.dataType(), found);
      asked =
          asked.add(
              found == null ? "_lakegate_absent_" + member.id() : found.getName(), reading.stored);
      members.add(reading);
    }
    return reading(asked, members, base -> structView(wanted, base, members));
  }

  private static Reading reading(
      DataType stored, List<Reading> parts, UnaryOperator<ColumnVector> view) {
    return new Reading(stored, parts.stream().allMatch(part -> part.view == AS_IS) ? AS_IS : view);
  }

  private static ColumnVector uuidView(ColumnVector base) {
    return new VectorView(DataTypes.StringType, base, null) {
      @Override
      public UTF8String getUTF8String(int row) {
        return isNullAt(row) ? null : Values.uuidText(getBinary(row));
      }
    };
  }

  private static ColumnVector structView(DataType type, ColumnVector base, List<Reading> members) {
    ColumnVector[] children = new ColumnVector[members.size()];
    Arrays.setAll(children, index -> members.get(index).view.apply(base.getChild(index)));
    return new VectorView(type, base, null) {
      @Override
      public ColumnVector getChild(int ordinal) {
        return children[ordinal];
      }
    };
  }

  private static ColumnVector arrayView(DataType type, WritableColumnVector base, Reading element) {
    ColumnVector elements = element.view.apply(base.getChild(0));
    return new VectorView(type, base, null) {
      @Override
      public ColumnarArray getArray(int row) {
        return isNullAt(row)
            ? null
            : new ColumnarArray(elements, base.getArrayOffset(row), base.getArrayLength(row));
      }
    };
  }

  private static ColumnVector mapView(
      DataType type, WritableColumnVector base, Reading key, Reading value) {
    ColumnVector keys = key.view.apply(base.getChild(0));
    ColumnVector values = value.view.apply(base.getChild(1));
    return new VectorView(type, base, null) {
      @Override
      public ColumnarMap getMap(int row) {
        return isNullAt(row)
            ? null
            : new ColumnarMap(keys, values, base.getArrayOffset(row), base.getArrayLength(row));
      }
    };
  }
}
