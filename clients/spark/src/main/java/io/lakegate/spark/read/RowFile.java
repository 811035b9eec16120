package io.lakegate.spark.read;

import java.io.Closeable;
import java.io.IOException;
import java.util.BitSet;
import java.util.List;
import java.util.function.UnaryOperator;

/** A slice of an ORC or Avro file, read a row at a time as Iceberg's own connector reads it. */
interface RowFile extends Closeable {
  /** What a column's values are, and the class that they come in. */
  enum Kind {
    BOOLEAN,
    /** A Number, as the next three are. */
    INTEGER,
    FLOATING,
    DAYS,
    MICROSECONDS,
    /** A BigDecimal. */
    DECIMAL,
    /** A byte array. */
    BYTES,
    /** What its members take their values from. */
    STRUCT,
    /** A Collection of what its children take their values from, as a map is. */
    ARRAY,
    MAP,
    NULL,
    UNREADABLE
  }

  /**
   * A column, or a part of one.
   *
   * @param index what {@link #start} knows it by
   * @param valueIn gives its value, or null, in a row or in its parent's value
   */
  record Column(
      String name,
      Integer id,
      int index,
      Kind kind,
      List<Column> children,
      UnaryOperator<Object> valueIn) {}

  List<Column> columns();

  /** Only these columns, and parts of columns, will be asked for. */
  void start(BitSet used) throws IOException;

  /** Null at the end. It is valid until the next call. */
  Object nextRow() throws IOException;

  /** That of the last row, in the whole file. */
  long position();
}
