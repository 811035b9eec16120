import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;

/** Runs a Debezium connector for each file of properties, and writes its events to the file that `output` names. */
public class Capture {
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      Properties properties = new Properties();
      properties.load(Files.newBufferedReader(Path.of(file)));
      PrintStream output = new PrintStream(properties.getProperty("output"), "UTF-8");
      new Thread(
              DebeziumEngine.create(Json.class)
                  .using(properties)
                  .using((success, message, error) -> fail(file + ": " + message, error))
                  .notifying(
                      (events, committer) -> {
                        for (var event : events) {
                          output.println(event.value());
                          committer.markProcessed(event);
                        }
                        committer.markBatchFinished();
                      })
                  .build())
          .start();
    }
  }

  private static void fail(String message, Throwable error) {
    System.err.println(message);
    if (error != null) error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
