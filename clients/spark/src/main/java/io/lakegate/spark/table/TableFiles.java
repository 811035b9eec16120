package io.lakegate.spark.table;

import java.io.IOException;
import java.io.Serializable;
import java.net.URI;
import java.nio.file.Files;
import java.util.Collection;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.hadoop.util.HadoopOutputFile;
import org.apache.parquet.io.LocalOutputFile;
import org.apache.parquet.io.OutputFile;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.util.SerializableConfiguration;
import org.slf4j.LoggerFactory;

/** A table's folder, reached with the session's Hadoop settings. */
public record TableFiles(
    String scheme, String authority, String folder, Broadcast<SerializableConfiguration> settings)
    implements Serializable {
  private static final Pattern REMOTE =
      Pattern.compile("(\\w[\\w+.-]*)://([^/]*)(.*)", Pattern.DOTALL);

  public static TableFiles of(String location) {
    SparkSession session = SparkSession.active();
    Configuration conf = session.sessionState().newHadoopConf();
    // The session's own settings are among them, and a catalog's hold its token.
    conf.getPropsWithPrefix("spark.sql.catalog.")
        .keySet()
        .forEach(key -> conf.unset("spark.sql.catalog." + key));
    Broadcast<SerializableConfiguration> settings =
        SerializableConfiguration.broadcast(session.sparkContext(), conf);
    Matcher remote = REMOTE.matcher(location);
    if (!remote.matches()) {
      return new TableFiles("file", null, location, settings);
    }
    boolean lacksS3 = remote.group(1).equals("s3") && conf.get("fs.s3.impl") == null;
    return new TableFiles(
        lacksS3 ? "s3a" : remote.group(1), remote.group(2), remote.group(3), settings);
  }

  /** Shared by all tasks, so not to be changed. */
  public Configuration conf() {
    return settings.value().value();
  }

  public Path resolve(String path) {
    return new Path(scheme, authority, folder + "/" + path);
  }

  public OutputFile create(String path) throws IOException {
    URI uri = resolve(path).toUri();
    if (!scheme.equals("file")) {
      return HadoopOutputFile.fromPath(resolve(path), conf());
    }
    // Hadoop would put a checksum file beside it, which nothing ever deletes.
    java.nio.file.Path local = java.nio.file.Path.of(uri.getPath());
    Files.createDirectories(local.getParent());
    return new LocalOutputFile(local);
  }

  public long sizeOf(String path) throws IOException {
    return resolve(path).getFileSystem(conf()).getFileStatus(resolve(path)).getLen();
  }

  /** What cannot be deleted is left to vacuum. */
  public void discard(Collection<String> paths) {
    for (String path : paths) {
      try {
        resolve(path).getFileSystem(conf()).delete(resolve(path), false);
      } catch (IOException error) {
        LoggerFactory.getLogger(TableFiles.class)
            .warn("The unused file {} could not be deleted", resolve(path), error);
      }
    }
  }
}
