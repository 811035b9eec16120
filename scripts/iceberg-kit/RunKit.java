package org.apache.iceberg.rest;

import java.util.UUID;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.junit.jupiter.api.AfterEach;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs the kit's table tests and prints a line for each: its outcome, its name and the cause, between tabs. */
public final class RunKit implements TestExecutionListener {
  /** The kit's tables with a location of their own go to the property `tables`, not all to one place in /tmp. */
  static final class TableTests extends RESTCompatibilityKitCatalogTests {
    private final String folder = System.getProperty("tables") + "/" + UUID.randomUUID();

    @Override
    protected boolean supportsNestedNamespaces() {
      return true;
    }

    /** Two tests of nesting use this name, and the kit's own cleanup does not know it. */
    @AfterEach
    void dropNestedNamespaces() {
      var parent = Namespace.of("parent");
      if (!catalog().namespaceExists(parent)) return;
      catalog().listNamespaces(parent).forEach(catalog()::dropNamespace);
      catalog().dropNamespace(parent);
    }

    @Override
    protected String baseTableLocation(TableIdentifier identifier) {
      return folder + "/" + identifier;
    }
  }

  public static void main(String[] arguments) {
    var tests = DiscoverySelectors.selectClass(TableTests.class);
    LauncherFactory.create().execute(LauncherDiscoveryRequestBuilder.request().selectors(tests).build(), new RunKit());
    System.exit(0);
  }

  @Override
  public void executionSkipped(TestIdentifier test, String reason) {
    print("ABORTED", test, reason);
  }

  @Override
  public void executionFinished(TestIdentifier test, TestExecutionResult result) {
    if (test.isTest() || result.getThrowable().isPresent()) {
      print(result.getStatus().name(), test, result.getThrowable().map(Throwable::toString).orElse(""));
    }
  }

  private static void print(String outcome, TestIdentifier test, String cause) {
    var source = test.getSource().orElse(null);
    var name = source instanceof MethodSource method ? method.getMethodName() : test.getDisplayName();
    System.out.println(outcome + "\t" + name + "\t" + cause.replaceAll("\\s+", " "));
  }
}
