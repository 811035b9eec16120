package io.lakegate.spark.plan;

import static io.lakegate.spark.table.Seqs.list;

import io.lakegate.spark.catalog.LakegateTable;
import io.lakegate.spark.catalog.NamespaceCatalog;
import java.util.List;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.analysis.UnresolvedRelation;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.MergeIntoTable;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.connector.catalog.CatalogManager;
import org.apache.spark.sql.connector.catalog.CatalogPlugin;
import org.apache.spark.sql.connector.catalog.Identifier;
import scala.PartialFunction;

/**
 * Under Delta's own setting, a MERGE into a Delta table takes its source's new columns, which Spark
 * would drop unseen.
 */
public final class FollowAutoMerge extends Rule<LogicalPlan> {
  private static final String SETTING = "spark.databricks.delta.schema.autoMerge.enabled";

  private final SparkSession session;

  public FollowAutoMerge(SparkSession session) {
    this.session = session;
  }

  @Override
  public LogicalPlan apply(LogicalPlan plan) {
    boolean isSet = conf().getConfString(SETTING, "false").strip().equalsIgnoreCase("true");
    return isSet ? plan.resolveOperatorsUp(PartialFunction.fromFunction(this::evolving)) : plan;
  }

  private LogicalPlan evolving(LogicalPlan plan) {
    if (!(plan instanceof MergeIntoTable merge)
        || merge.withSchemaEvolution()
        || !isDelta(merge.targetTable().collectLeaves().head())) {
      return plan;
    }
    return merge.copy(
        merge.targetTable(),
        merge.sourceTable(),
        merge.mergeCondition(),
        merge.matchedActions(),
        merge.notMatchedActions(),
        merge.notMatchedBySourceActions(),
        true);
  }

  /**
   * Spark expands a clause's star as soon as it has resolved the target, so the name is looked up
   * here.
   */
  private boolean isDelta(LogicalPlan target) {
    if (!(target instanceof UnresolvedRelation relation)) {
      return false;
    }
    CatalogManager catalogs = session.sessionState().catalogManager();
    List<String> parts = list(relation.multipartIdentifier());
    boolean namesCatalog = parts.size() > 1 && catalogs.isCatalogRegistered(parts.get(0));
    CatalogPlugin catalog =
        namesCatalog ? catalogs.catalog(parts.get(0)) : catalogs.currentCatalog();
    String[] namespace =
        parts.size() == 1
            ? catalogs.currentNamespace()
            : parts.subList(namesCatalog ? 1 : 0, parts.size() - 1).toArray(String[]::new);
    try {
      return catalog instanceof NamespaceCatalog own
          && ((LakegateTable) own.loadTable(Identifier.of(namespace, parts.get(parts.size() - 1))))
              .snapshot()
              .layout()
              .isDelta();
    } catch (NoSuchTableException missing) {
      return false;
    }
  }
}
