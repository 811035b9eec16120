export interface Series {
  readonly name: string;
  /** Writers, and statements a second. */
  readonly points: readonly (readonly [number, number])[];
}

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [760, 380, 60, 250, 20, 50];
const COLOURS = ["#0072b2", "#009e73", "#56b4e9", "#d55e00", "#cc79a7"];
const WRITER_TICKS = [1, 2, 4, 8, 16, 32, 64];
const RATE_TICKS = [0.1, 1, 10, 100, 1000];

/** Throughput against writers as SVG, with both axes logarithmic. */
export function chart(series: readonly Series[]): string {
  const x = (writers: number): string =>
    (LEFT + (Math.log2(writers) / 6) * (WIDTH - LEFT - RIGHT)).toFixed(1);
  const y = (rate: number): string =>
    (HEIGHT - BOTTOM - ((Math.log10(rate) + 1) / 4) * (HEIGHT - TOP - BOTTOM)).toFixed(1);
  const text = (at: string, content: unknown, anchor: string): string =>
    `<text ${at} text-anchor="${anchor}">${content}</text>`;
  const parts = [
    "<title>Statements a second against the number of writers</title>",
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="white"/>`,
    ...RATE_TICKS.flatMap((rate) => [
      `<path d="M${x(1)} ${y(rate)}H${x(64)}" stroke="#ddd"/>`,
      text(`x="${LEFT - 8}" y="${y(rate)}" dy="4"`, rate, "end"),
    ]),
    ...WRITER_TICKS.map((writers) =>
      text(`x="${x(writers)}" y="${HEIGHT - BOTTOM + 18}"`, writers, "middle"),
    ),
    text(`x="${x(8)}" y="${HEIGHT - 10}"`, "writers", "middle"),
    text(`transform="translate(16 ${y(10)}) rotate(-90)"`, "statements a second", "middle"),
    ...series.flatMap(({ name, points }, index) => [
      `<polyline points="${points.map(([writers, rate]) => `${x(writers)},${y(rate)}`).join(" ")}" fill="none" stroke="${COLOURS[index]}" stroke-width="2.5"/>`,
      text(`x="${WIDTH - RIGHT + 16}" y="${TOP + 20 + index * 22}" fill="${COLOURS[index]}"`, name, "start"),
    ]),
  ];
  const open = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="13">`;
  return `${[open, ...parts, "</svg>"].join("\n")}\n`;
}
