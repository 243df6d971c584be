// Histograms, tables by object, and maps of viewpoints.

const PLOT_WIDTH = 300;
const PLOT_HEIGHT = 120;

// The least of 1, 2, 5, 10, 20 and so on that is no smaller.
function roundAbove(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= value);
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const chartText = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
const sideText = (x, y, text) => svg("text", { transform: `translate(${x} ${y}) rotate(-90)`, "text-anchor": "middle" }, text);

function histogram(chart) {
  const unknown = chart.unknown > 0 && quiet(`Not known for ${countOf(chart.unknown, "label")}.`);
  if (!chart.counts) return html("figure", {}, html("figcaption", {}, html("b", {}, chart.title)), unknown || quiet("There are no labels."));
  const series = Object.entries(chart.counts).filter(([, counts]) => sum(counts));
  const totals = series[0][1].map((_, bin) => sum(series.map(([, counts]) => counts[bin])));
  const countStep = roundAbove(Math.max(...totals) / 4);
  const top = Math.ceil(Math.max(...totals) / countStep) * countStep;
  const width = PLOT_WIDTH / totals.length;
  const edge = (bin) => significant((chart.first + bin) * chart.step, 6);
  const overflows = chart.largest > 1.0001 * edge(totals.length);
  const y = (count) => PLOT_HEIGHT * (1 - count / top);

  const shapes = [];
  for (let count = 0; count <= top; count += countStep) {
    shapes.push(svg("path", { class: "rule", d: `M0 ${y(count)}H${PLOT_WIDTH}` }), chartText(-4, y(count) + 4, "end", grouped(count)));
  }
  totals.forEach((_, bin) => {
    let base = PLOT_HEIGHT;
    const end = overflows && bin === totals.length - 1 ? significant(chart.largest) : edge(bin + 1);
    for (const [name, counts] of series.filter(([, each]) => each[bin])) {
      const height = Math.max(PLOT_HEIGHT - y(counts[bin]), 1.5); // A lone label stays visible.
      base -= height;
      shapes.push(svg("rect", { class: `bar ${name}`, x: bin * width + 0.5, y: base, width: width - 1, height },
        svg("title", {}, `${edge(bin)} to ${end}: ${grouped(counts[bin])} ${name}`)));
    }
  });
  const binsPerTick = roundAbove(totals.length / 6);
  for (let bin = 0; bin <= totals.length; bin += 1) {
    if ((chart.first + bin) % binsPerTick) continue;
    shapes.push(svg("path", { class: "tick", d: `M${bin * width} ${PLOT_HEIGHT}v4` }), chartText(bin * width, PLOT_HEIGHT + 16, "middle", edge(bin)));
  }
  const keys = series.map(([name, counts]) => badge(name, `${grouped(sum(counts))} ${name}`));
  return html("figure", {},
    html("figcaption", {}, html("b", {}, chart.title), html("br"), keys),
    svg("svg", { viewBox: "-62 -8 382 166", role: "img", "aria-label": chart.title },
      shapes, sideText(-52, PLOT_HEIGHT / 2, "labels"), chartText(PLOT_WIDTH / 2, PLOT_HEIGHT + 32, "middle", chart.title)),
    overflows && quiet(`The last bar holds all larger values, up to ${significant(chart.largest)}.`),
    unknown);
}

function viewpointMap(entry, ramp) {
  const most = Math.max(...entry.viewpoints.flat(), 1);
  const side = PLOT_WIDTH / entry.viewpoints[0].length;
  const height = side * entry.viewpoints.length;
  const cells = entry.viewpoints.map((counts, line) => counts.map((count, column) => {
    const fill = rgb(ramp[Math.round(count / most * (ramp.length - 1))]);
    return count > 0 && svg("rect", { x: column * side, y: line * side, width: side, height: side, fill }, svg("title", {}, countOf(count, "label")));
  }));
  const azimuths = [-180, -90, 0, 90, 180].map((angle) => chartText(PLOT_WIDTH * (angle + 180) / 360, height + 14, "middle", `${angle}°`));
  const elevations = [-90, -30, 0, 30, 90].map((angle) => chartText(-4, height * (1 - Math.sin(angle * Math.PI / 180)) / 2 + 4, "end", `${angle}°`));
  return html("figure", {},
    html("figcaption", {}, html("b", {}, `${entry.obj_id}: ${entry.name}`), `, ${countOf(entry.count, "label")}`),
    svg("svg", { viewBox: `-46 -8 366 ${height + 40}`, role: "img", "aria-label": `Viewpoints of ${entry.name}` },
      svg("rect", { width: PLOT_WIDTH, height, fill: "#eef1f4" }), cells, azimuths, elevations,
      sideText(-36, height / 2, "elevation"), chartText(PLOT_WIDTH / 2, height + 28, "middle", "azimuth")),
    html("div", { class: "quiet" }, "Labels", colourScale(ramp, ["0", grouped(most)])));
}

function objectTable(chart, headings, cellsOf) {
  const cut = chart.kinds > chart.objects.length;
  return [
    html("div", { class: "wide" }, html("table", {}, row("th", headings), chart.objects.map((entry) => row("td", cellsOf(entry))))),
    cut && quiet(`These are the first ${chart.objects.length} of ${countOf(chart.kinds, "object")}.`),
  ];
}

function offsetCharts(chart, source) {
  const nameOf = ({ obj_id }) => (source.names.has(obj_id) ? `${obj_id}: ${source.names.get(obj_id)}` : String(obj_id));
  return [
    html("h2", {}, "Offsets from the fitted poses"),
    quiet(`Of the ${countOf(chart.labels, "label")} ${source.chartScope}.`),
    html("div", { class: "grid" }, chart.histograms.map(histogram)),
    objectTable(chart, ["Object", "Off", "Fit", "Unchecked", "Median offset"],
      (entry) => [nameOf(entry), ...entry.counts.map(grouped), fixed(entry.median, 1, " px")]),
  ];
}

function statisticsCharts(chart, ramp) {
  const heading = html("h2", {}, "Distance, visibility and size");
  if (!chart) return [heading, quiet("The labels are still being read. Open this tab again later.")];
  const mapped = chart.objects.filter((entry) => entry.viewpoints);
  return [
    heading,
    quiet(`Of ${countOf(chart.labels, "label")} in ${countOf(chart.frames, "frame")}, spread over the dataset.`),
    html("div", { class: "grid" }, chart.histograms.map(histogram)),
    objectTable(chart, ["Object", "Labels", "Median distance (m)", "Median visibility", "Median size (pixels)"],
      ({ obj_id, name, count, medians }) => [`${obj_id}: ${name}`, grouped(count), significant(medians[0]), percent(medians[1]), fixed(medians[2], 0)]),
    html("h2", {}, "Viewpoints"),
    quiet("Where the camera stood, seen from each model, whose +z is up. Cells have equal area, and grey ones are empty.",
      chart.kinds > mapped.length && ` These are the first ${mapped.length} of ${countOf(chart.kinds, "object")}.`),
    html("div", { class: "grid", style: "--cell: 330px" }, mapped.map((entry) => viewpointMap(entry, ramp))),
  ];
}
