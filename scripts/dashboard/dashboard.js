import * as common from "@grafana/grafana-foundation-sdk/common";
import * as dashboard from "@grafana/grafana-foundation-sdk/dashboard";
import * as prometheus from "@grafana/grafana-foundation-sdk/prometheus";
import * as stat from "@grafana/grafana-foundation-sdk/stat";
import * as timeseries from "@grafana/grafana-foundation-sdk/timeseries";
import { ROWS } from "./panels.js";

const DATASOURCE = { type: "prometheus", uid: "$datasource" };

function labelVariable(name, label, selector) {
  return (
    new dashboard.QueryVariableBuilder(name)
      .label(label)
      .datasource(DATASOURCE)
      .query(`label_values(${selector}, ${name})`)
      .refresh(dashboard.VariableRefresh.OnTimeRangeChanged)
      .sort(dashboard.VariableSort.AlphabeticalAsc)
      .multi(true)
      .includeAll(true)
      // It also matches a series without the label, as outside Kubernetes.
      .allValue(".*")
      .current({ text: "All", value: "$__all" })
  );
}

function statPanel({ unit, warnAbove }) {
  const warning = warnAbove === undefined ? [] : [{ value: warnAbove, color: "orange" }];
  return new stat.PanelBuilder()
    .span(6)
    .height(4)
    .decimals(unit ? 2 : 0)
    .noValue("0")
    .graphMode(common.BigValueGraphMode.None)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(["lastNotNull"]))
    .thresholds(
      new dashboard.ThresholdsConfigBuilder()
        .mode(dashboard.ThresholdsMode.Absolute)
        .steps([{ value: null, color: "text" }, ...warning]),
    );
}

function graphPanel({ width = 8, isStacked }) {
  return new timeseries.PanelBuilder()
    .span(width)
    .height(8)
    .min(0)
    .fillOpacity(isStacked ? 30 : 0)
    .stacking(
      new common.StackingConfigBuilder().mode(
        isStacked ? common.StackingMode.Normal : common.StackingMode.None,
      ),
    )
    .legend(
      new common.VizLegendOptionsBuilder()
        .showLegend(true)
        .displayMode(common.LegendDisplayMode.List)
        .placement(common.LegendPlacement.Bottom),
    )
    .tooltip(
      new common.VizTooltipOptionsBuilder()
        .mode(common.TooltipDisplayMode.Multi)
        .sort(common.SortOrder.Descending),
    );
}

function panelOf(panel, id) {
  const isStat = panel.kind === "stat";
  const targets = panel.queries.map(([legend, expression], index) => {
    const query = new prometheus.DataqueryBuilder()
      .refId(String.fromCharCode(65 + index))
      .expr(expression)
      .legendFormat(legend);
    return isStat ? query.instant() : query.range();
  });
  return (isStat ? statPanel(panel) : graphPanel(panel))
    .id(id)
    .title(panel.title)
    .description(panel.description)
    .unit(panel.unit ?? "short")
    .datasource(DATASOURCE)
    .targets(targets);
}

/** The text of deploy/helm/files/dashboard.json. */
export function dashboardText() {
  const builder = new dashboard.DashboardBuilder("Lakegate")
    .uid("lakegate")
    .tags(["lakegate"])
    .description("Conflicts, commits, rewrites and two-phase writers")
    .refresh("30s")
    .time({ from: "now-3h", to: "now" })
    .tooltip(dashboard.DashboardCursorSync.Crosshair)
    .withVariable(
      new dashboard.DatasourceVariableBuilder("datasource").label("Data source").type("prometheus"),
    )
    .withVariable(labelVariable("namespace", "Namespace", "lakegate_tables_open"))
    .withVariable(labelVariable("table", "Table", 'lakegate_commits_total{namespace=~"$namespace"}'));
  let ids = 0;
  for (const { title, panels } of ROWS) {
    builder.withRow(new dashboard.RowBuilder(title).id(++ids));
    for (const panel of panels) builder.withPanel(panelOf(panel, ++ids));
  }
  return `${JSON.stringify(builder.build(), undefined, 2)}\n`;
}
