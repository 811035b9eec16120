package io.lakegate.spark.table;

import io.lakegate.spark.LakegateException;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.UUID;
import java.util.regex.Pattern;
import org.apache.spark.sql.catalyst.expressions.Cast;
import org.apache.spark.sql.catalyst.expressions.EvalMode;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.types.BinaryType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.unsafe.types.UTF8String;
import scala.Option;

/** Between the values inside Spark's rows and the text in which the server gives and takes them. */
public final class Values {
  /** How Spark sees a UUID. */
  public static final Pattern UUID_TEXT =
      Pattern.compile("\\A[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\\z");

  private static final Pattern ANY_UUID_TEXT =
      Pattern.compile(UUID_TEXT.pattern(), Pattern.CASE_INSENSITIVE);

  private Values() {}

  /** Null gives null. */
  public static Object parse(String text, DataType type) {
    if (text == null) {
      return null;
    }
    return type instanceof BinaryType
        ? HexFormat.of().parseHex(text)
        : cast(UTF8String.fromString(text), DataTypes.StringType, type);
  }

  public static String format(Object value, DataType type) {
    if (value instanceof byte[] bytes) {
      return HexFormat.of().formatHex(bytes);
    }
    // The server reads a float by way of a double, which must not round it twice.
    return value instanceof Float number
        ? Double.toString(number)
        : cast(value, type, DataTypes.StringType).toString();
  }

  private static Object cast(Object value, DataType from, DataType to) {
    return new Cast(new Literal(value, from), to, Option.apply("UTC"), EvalMode.ANSI()).eval(null);
  }

  public static byte[] uuidBytes(UTF8String value) {
    String text = value.toString();
    if (!ANY_UUID_TEXT.matcher(text).matches()) {
      throw new LakegateException("SCHEMA_MISMATCH", "a uuid column cannot hold '" + text + "'");
    }
    return HexFormat.of().parseHex(text.replace("-", ""));
  }

  public static UTF8String uuidText(byte[] bytes) {
    ByteBuffer buffer = ByteBuffer.wrap(bytes);
    return UTF8String.fromString(new UUID(buffer.getLong(), buffer.getLong()).toString());
  }
}
