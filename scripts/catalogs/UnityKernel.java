import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.delta.kernel.Operation;
import io.delta.kernel.Scan;
import io.delta.kernel.Transaction;
import io.delta.kernel.data.FilteredColumnarBatch;
import io.delta.kernel.data.Row;
import io.delta.kernel.defaults.engine.DefaultEngine;
import io.delta.kernel.defaults.internal.data.DefaultRowBasedColumnarBatch;
import io.delta.kernel.engine.Engine;
import io.delta.kernel.engine.FileReadResult;
import io.delta.kernel.internal.InternalScanFileUtils;
import io.delta.kernel.internal.actions.AddFile;
import io.delta.kernel.internal.actions.SingleAction;
import io.delta.kernel.internal.data.GenericRow;
import io.delta.kernel.internal.data.ScanStateRow;
import io.delta.kernel.internal.util.Utils;
import io.delta.kernel.types.LongType;
import io.delta.kernel.types.StringType;
import io.delta.kernel.types.StructType;
import io.delta.kernel.unitycatalog.UCCatalogManagedClient;
import io.delta.kernel.unitycatalog.UCTableIdentifier;
import io.delta.kernel.utils.CloseableIterable;
import io.delta.storage.commit.TableIdentifier;
import io.delta.storage.commit.uccommitcoordinator.UCDeltaTokenBasedRestClient;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Scanner;
import org.apache.hadoop.conf.Configuration;

/**
 * Delta Kernel and its client of Unity Catalog, on catalogManaged tables of `id bigint, v string`. It answers each line
 * of JSON with one. A commit that loses a race fails.
 */
public final class UnityKernel {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final StructType SCHEMA = new StructType().add("id", LongType.LONG).add("v", StringType.STRING);
  private static final Engine ENGINE = DefaultEngine.create(new Configuration());

  public static void main(String[] args) throws Exception {
    var settings = Map.of("uri", args[0], "token", System.getenv("TOKEN"), "credentialVending.enabled", "false");
    var unity = new UCDeltaTokenBasedRestClient(settings, null);
    for (var lines = new Scanner(System.in); lines.hasNextLine(); ) {
      Map<String, Object> reply;
      try {
        reply = Map.of("result", answer(unity, JSON.readTree(lines.nextLine())));
      } catch (Exception error) {
        reply = Map.of("error", error + " " + error.getCause());
      }
      System.out.println("reply " + JSON.writeValueAsString(reply));
    }
  }

  private static Object answer(UCDeltaTokenBasedRestClient unity, JsonNode request) throws Exception {
    var client = new UCCatalogManagedClient(unity);
    var levels = request.get("table").asText().split("\\.");
    var name = new TableIdentifier(new String[] {levels[0], levels[1]}, levels[2]);
    var identifier = new UCTableIdentifier(levels[0], levels[1], levels[2]);
    var call = request.get("call").asText();
    if (call.equals("create")) {
      var staging = unity.createStagingTable(name);
      var properties = new HashMap<>(staging.getRequiredProperties());
      request.get("properties").fields().forEachRemaining(each -> properties.put(each.getKey(), each.getValue().asText()));
      client
          .buildCreateTableTransaction(staging.getTableId().toString(), staging.getLocation(), SCHEMA, "test", identifier)
          .withTableProperties(properties)
          .build(ENGINE)
          .commit(ENGINE, CloseableIterable.emptyIterable());
      return staging.getLocation();
    }
    var table = unity.loadTable(name);
    var snapshot =
        client.loadSnapshot(
            ENGINE, table.getTableId().toString(), table.getLocation(), identifier, Optional.empty(), Optional.empty());
    var scan = snapshot.getScanBuilder().build();
    if (call.equals("publish")) return snapshot.publish(ENGINE).getVersion();
    if (call.equals("rows")) {
      var rows = new ArrayList<List<Object>>();
      for (var file : filesOf(scan)) rows.addAll(rowsOf(scan, file));
      return rows;
    }

    // On a disk, Kernel does not make this folder.
    Files.createDirectories(Path.of(URI.create(table.getLocation() + "/_delta_log/_staged_commits")));
    var transaction = snapshot.buildUpdateTableTransaction("test", Operation.WRITE).withMaxRetries(0).build(ENGINE);
    var actions = new ArrayList<Row>();
    long id = request.get("id").asLong();
    if (call.equals("append")) {
      actions.addAll(write(transaction, List.of(List.of(id, request.get("v").asText()))));
    } else {
      for (var file : filesOf(scan)) {
        var rows = rowsOf(scan, file);
        if (!rows.removeIf(row -> row.get(0).equals(id))) continue;
        var add = new AddFile(file.getStruct(InternalScanFileUtils.ADD_FILE_ORDINAL));
        actions.add(SingleAction.createRemoveFileSingleAction(add.toRemoveFileRow(true, Optional.empty())));
        actions.addAll(write(transaction, rows));
      }
    }
    var all = CloseableIterable.inMemoryIterable(Utils.toCloseableIterator(actions.iterator()));
    return transaction.commit(ENGINE, all).getVersion();
  }

  private static List<Row> filesOf(Scan scan) {
    return scan.getScanFiles(ENGINE, true).toInMemoryList().stream()
        .flatMap(batch -> batch.getRows().toInMemoryList().stream())
        .toList();
  }

  private static List<List<Object>> rowsOf(Scan scan, Row file) throws Exception {
    var state = scan.getScanState(ENGINE);
    var status = Utils.singletonCloseableIterator(InternalScanFileUtils.getAddFileStatus(file));
    var stored =
        ENGINE.getParquetHandler().readParquetFiles(status, ScanStateRow.getPhysicalDataReadSchema(state), Optional.empty());
    var rows = new ArrayList<List<Object>>();
    for (var batch : Scan.transformPhysicalData(ENGINE, state, file, stored.map(FileReadResult::getData)).toInMemoryList())
      batch.getRows().forEachRemaining(row -> rows.add(List.of(row.getLong(0), row.getString(1))));
    return rows;
  }

  private static List<Row> write(Transaction transaction, List<List<Object>> values) throws Exception {
    var state = transaction.getTransactionState(ENGINE);
    var rows = values.stream().<Row>map(row -> new GenericRow(SCHEMA, Map.of(0, row.get(0), 1, row.get(1)))).toList();
    var batch = new FilteredColumnarBatch(new DefaultRowBasedColumnarBatch(SCHEMA, rows), Optional.empty());
    var data = Transaction.transformLogicalData(ENGINE, state, Utils.singletonCloseableIterator(batch), Map.of());
    var context = Transaction.getWriteContext(ENGINE, state, Map.of());
    var files =
        ENGINE.getParquetHandler().writeParquetFiles(context.getTargetDirectory(), data, context.getStatisticsColumns());
    return Transaction.generateAppendActions(ENGINE, state, files, context).toInMemoryList();
  }
}
