import { timestampDate } from "@bufbuild/protobuf/wkt";
import { BarController, BarElement, CategoryScale, Chart, LinearScale, Tooltip } from "chart.js";
import { useEffect, useRef, useSyncExternalStore } from "react";
import { sumBy } from "../../../lib/collections.ts";
import type { ActivityPeriod } from "../../../lib/gen/lakegate/v1/insight_pb.ts";
import { number } from "./values.tsx";

Chart.register(BarController, BarElement, CategoryScale, LinearScale, Tooltip);

const DARK = matchMedia("(prefers-color-scheme: dark)");
const AXIS_WIDTH = 40;
const SERIES = [
  { title: "Commits", field: "commits", colour: "accent" },
  { title: "Conflicts", field: "conflicts", colour: "bad" },
  { title: "Conflicts avoided", field: "conflictsAvoided", colour: "good" },
] as const;

interface Props {
  readonly periods: readonly ActivityPeriod[];
  readonly showsDays: boolean;
}

/** A plot for each count, since a few conflicts would vanish on the scale of many commits. */
export function ActivityCharts(props: Props) {
  const isDark = useSyncExternalStore(onSchemeChange, () => DARK.matches);
  return (
    <div className="plots" key={String(isDark)}>
      {SERIES.map((series) => (
        <Plot key={series.field} {...props} series={series} />
      ))}
    </div>
  );
}

function onSchemeChange(notify: () => void): () => void {
  DARK.addEventListener("change", notify);
  return () => DARK.removeEventListener("change", notify);
}

function Plot({ periods, showsDays, series }: Props & { series: (typeof SERIES)[number] }) {
  const { title, field, colour } = series;
  const canvas = useRef<HTMLCanvasElement>(null);
  const chart = useRef<Chart<"bar">>(undefined);
  useEffect(() => {
    const made = newChart(canvas.current as HTMLCanvasElement, title, colour);
    chart.current = made;
    return () => made.destroy();
  }, [title, colour]);
  useEffect(() => {
    const [dataset] = chart.current?.data.datasets ?? [];
    if (!chart.current || !dataset) return;
    const day = showsDays ? ({ month: "short", day: "numeric" } as const) : {};
    const format = new Intl.DateTimeFormat(undefined, {
      ...day,
      hour: "2-digit",
      minute: "2-digit",
      hourCycle: "h23",
    });
    chart.current.data.labels = periods.map(({ start }) => start && format.format(timestampDate(start)));
    dataset.data = periods.map((period) => Number(period[field]));
    chart.current.update();
  }, [periods, showsDays, field]);
  const total = number(sumBy(periods, (period) => Number(period[field])));
  return (
    <figure>
      <figcaption>
        <span className={`dot ${colour}`} /> {title} <strong>{total}</strong>
      </figcaption>
      <div className="canvas">
        <canvas ref={canvas} role="img" aria-label={`${title} over time: ${total} in all`} />
      </div>
    </figure>
  );
}

function newChart(canvas: HTMLCanvasElement, label: string, colour: string): Chart<"bar"> {
  const style = getComputedStyle(canvas);
  const colourOf = (name: string): string => style.getPropertyValue(`--${name}`);
  const ticks = { color: colourOf("quiet"), font: { family: style.fontFamily, size: 11 } };
  return new Chart(canvas, {
    type: "bar",
    data: {
      datasets: [
        { label, data: [], backgroundColor: colourOf(colour), categoryPercentage: 0.9, borderRadius: 1 },
      ],
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: {
          grid: { display: false },
          border: { color: colourOf("line") },
          ticks: { ...ticks, maxRotation: 0, autoSkipPadding: 28 },
        },
        y: {
          suggestedMax: 2,
          grid: { color: colourOf("line"), drawTicks: false },
          border: { display: false },
          ticks: { ...ticks, precision: 0, maxTicksLimit: 4, padding: 6, format: { notation: "compact" } },
          afterFit: (axis) => {
            axis.width = AXIS_WIDTH;
          },
        },
      },
    },
  });
}
