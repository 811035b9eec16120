package io.lakegate.spark;

import io.lakegate.spark.plan.BeginTransactions;
import io.lakegate.spark.plan.FollowAutoMerge;
import io.lakegate.spark.plan.KeyTapExec;
import io.lakegate.spark.plan.TraceReads;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.SparkSessionExtensionsProvider;
import scala.runtime.BoxedUnit;

/** For {@code spark.sql.extensions}. It finds what each write to a Lakegate table has read. */
public final class LakegateExtensions implements SparkSessionExtensionsProvider {
  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    extensions.injectHintResolutionRule(FollowAutoMerge::new);
    extensions.injectPostHocResolutionRule(BeginTransactions::new);
    extensions.injectPreCBORule(session -> new TraceReads());
    extensions.injectPlannerStrategy(session -> new KeyTapExec.Strategy());
    return BoxedUnit.UNIT;
  }
}
