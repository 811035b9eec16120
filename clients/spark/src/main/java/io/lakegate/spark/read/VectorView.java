package io.lakegate.spark.read;

import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.VariantType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarArray;
import org.apache.spark.sql.vectorized.ColumnarMap;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Another vector's values, without a copy: all of them, or those at the indexes in an array that
 * the reader refills.
 */
class VectorView extends ColumnVector {
  private final ColumnVector base;
  private final int[] rows;
  private final ColumnVector[] children;

  VectorView(DataType type, ColumnVector base, int[] rows) {
    super(type);
    this.base = base;
    this.rows = rows;
    // Spark reads a variant through two children, its value and its metadata.
    int parts = type instanceof VariantType ? 2 : 0;
    children = new ColumnVector[type instanceof StructType struct ? struct.size() : parts];
  }

  private int at(int row) {
    return rows == null ? row : rows[row];
  }

  @Override
  public void close() {
    // The reader owns the vectors.
  }

  @Override
  public boolean hasNull() {
    return base.hasNull();
  }

  /** An upper bound. Spark asks only whether it is zero. */
  @Override
  public int numNulls() {
    return base.numNulls();
  }

  @Override
  public boolean isNullAt(int row) {
    return base.isNullAt(at(row));
  }

  @Override
  public boolean getBoolean(int row) {
    return base.getBoolean(at(row));
  }

  @Override
  public byte getByte(int row) {
    return base.getByte(at(row));
  }

  @Override
  public short getShort(int row) {
    return base.getShort(at(row));
  }

  @Override
  public int getInt(int row) {
    return base.getInt(at(row));
  }

  @Override
  public long getLong(int row) {
    return base.getLong(at(row));
  }

  @Override
  public float getFloat(int row) {
    return base.getFloat(at(row));
  }

  @Override
  public double getDouble(int row) {
    return base.getDouble(at(row));
  }

  @Override
  public UTF8String getUTF8String(int row) {
    return base.getUTF8String(at(row));
  }

  @Override
  public byte[] getBinary(int row) {
    return base.getBinary(at(row));
  }

  @Override
  public ColumnarArray getArray(int row) {
    return base.getArray(at(row));
  }

  @Override
  public ColumnarMap getMap(int row) {
    return base.getMap(at(row));
  }

  @Override
  public Decimal getDecimal(int row, int precision, int scale) {
    return base.getDecimal(at(row), precision, scale);
  }

  @Override
  public ColumnVector getChild(int ordinal) {
    if (children[ordinal] == null) {
      ColumnVector child = base.getChild(ordinal);
      children[ordinal] = new VectorView(child.dataType(), child, rows);
    }
    return children[ordinal];
  }
}
