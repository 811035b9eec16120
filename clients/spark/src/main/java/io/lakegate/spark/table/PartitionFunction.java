package io.lakegate.spark.table;

import com.google.common.hash.HashFunction;
import com.google.common.hash.Hashing;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.functions.BoundFunction;
import org.apache.spark.sql.connector.catalog.functions.ScalarFunction;
import org.apache.spark.sql.connector.catalog.functions.UnboundFunction;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;

/** One of Iceberg's partition transforms. Spark calls it by name, to sort the rows of a write. */
public record PartitionFunction(String transform, int size, boolean takesUuid, DataType sourceType)
    implements UnboundFunction, ScalarFunction<Object> {
  private static final Pattern NAME =
      Pattern.compile("partition_(year|month|day|hour|bucket|truncate)_(\\d{1,10})(_uuid)?");
  private static final HashFunction MURMUR = Hashing.murmur3_32_fixed();
  private static final long HOUR_MICROS = 3_600_000_000L;
  private static final int FIRST_YEAR = 1970;

  public static Optional<UnboundFunction> named(String name) {
    Matcher parts = NAME.matcher(name);
    return parts.matches()
        ? Optional.of(
            new PartitionFunction(
                parts.group(1), Integer.parseInt(parts.group(2)), parts.group(3) != null, null))
        : Optional.empty();
  }

  @Override
  public String name() {
    return "partition_" + transform + "_" + size + (takesUuid ? "_uuid" : "");
  }

  @Override
  public String canonicalName() {
    return "lakegate." + name() + "(" + sourceType.catalogString() + ")";
  }

  @Override
  public String description() {
    return "The partition that a value belongs to";
  }

  @Override
  public BoundFunction bind(StructType arguments) {
    return new PartitionFunction(transform, size, takesUuid, arguments.fields()[0].dataType());
  }

  @Override
  public DataType[] inputTypes() {
    return new DataType[] {sourceType};
  }

  @Override
  public DataType resultType() {
    return switch (transform) {
      case "identity", "truncate", "void" -> sourceType;
      case "day" -> DataTypes.DateType;
      default -> DataTypes.IntegerType;
    };
  }

  @Override
  public Object produceResult(InternalRow arguments) {
    return arguments.isNullAt(0) ? null : apply(arguments.get(0, sourceType));
  }

  /** The result may share memory with {@code value}, which is not null. */
  public Object apply(Object value) {
    return switch (transform) {
      case "identity" -> value;
      case "bucket" -> (hash(value) & Integer.MAX_VALUE) % size;
      case "truncate" -> truncate(value);
      case "hour" -> (int) Math.floorDiv((long) value, HOUR_MICROS);
      case "day" -> (int) dateOf(value).toEpochDay();
      case "month" ->
          (dateOf(value).getYear() - FIRST_YEAR) * 12 + dateOf(value).getMonthValue() - 1;
      case "year" -> dateOf(value).getYear() - FIRST_YEAR;
      default -> null;
    };
  }

  private static LocalDate dateOf(Object value) {
    return LocalDate.ofEpochDay(
        value instanceof Integer days ? days : Math.floorDiv((long) value, 24 * HOUR_MICROS));
  }

  private int hash(Object value) {
    if (value instanceof Number number) {
      return MURMUR.hashLong(number.longValue()).asInt();
    }
    if (value instanceof UTF8String text) {
      return MURMUR.hashBytes(takesUuid ? Values.uuidBytes(text) : text.getBytes()).asInt();
    }
    return MURMUR
        .hashBytes(
            value instanceof Decimal decimal
                ? decimal.toJavaBigDecimal().unscaledValue().toByteArray()
                : (byte[]) value)
        .asInt();
  }

  private Object truncate(Object value) {
    if (value instanceof Integer number) {
      return number - Math.floorMod(number, size);
    }
    if (value instanceof Long number) {
      return number - Math.floorMod(number, (long) size);
    }
    if (value instanceof Decimal decimal) {
      BigDecimal exact = decimal.toJavaBigDecimal();
      BigInteger digits = exact.unscaledValue();
      return Decimal.apply(
          new BigDecimal(digits.subtract(digits.mod(BigInteger.valueOf(size))), exact.scale()));
    }
    if (value instanceof UTF8String text) {
      return text.substring(0, size);
    }
    byte[] bytes = (byte[]) value;
    return Arrays.copyOf(bytes, Math.min(bytes.length, size));
  }
}
