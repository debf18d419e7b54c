"use strict";
// Tables and figures as files.
const IMAGE_WIDTH = 960;  // pixels
const NOTE_CHARACTERS = 150;  // that fit across an image
const LEGEND_LINE = 20;  // pixels
const LEGEND_SAMPLE = 70;  // pixels before a name

function download(name, href) {
  Object.assign(document.createElement("a"), { download: name, href }).click();
}

const downloadText = (name, text) => download(name, URL.createObjectURL(new Blob([text], { type: "application/octet-stream" })));

// Text that a spreadsheet would run as a formula gets a leading apostrophe.
function csvCell(cell) {
  if (typeof cell === "string") return `"${cell.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  return Number.isFinite(cell) ? Number(cell.toPrecision(6)) : "";
}

async function downloadTable(index, format) {
  const unpacked = new Blob([bytesOf(data.downloads)]).stream().pipeThrough(new DecompressionStream("gzip"));
  const files = (await new Response(unpacked).json())[index];
  downloadText(`${files.name}.${format}`, files[format]);
}

// The numbers that a figure shows, as rows of cells. A return is dated by its last day, as in the run.
function rowsOf(figure, choice) {
  const view = viewOf(figure, choice);
  if (!view.subplots) {
    const periods = view.periods.map(period => period.replace("\n", ", "));
    return [["strategy", ...periods], ...heatRows(view, choice).map(row => [row.strategy.name, ...row.ratios])];
  }
  const [{ form, x_label, y_label }] = view.subplots;
  const box = choice.boxes[figure.name];
  const isWithin = (value, range) => !range || (range[0] <= value && value <= range[1]);
  const rows = view.subplots.flatMap(subplot => linesOf(subplot, choice).flatMap(({ strategy, x, y, low, high }) =>
    [...x.keys()].filter(at => Number.isFinite(y[at]) && isWithin(x[at], box?.x) && isWithin(y[at], box?.y)).map(at =>
      [subplot.title || subplot.x_label, strategy.name, form === "time" ? dateOf(daysOf(x[at])[1]) : x[at], y[at], low?.[at], high?.[at]])));
  const xName = view.subplots.length > 1 ? "x" : x_label;
  return [["panel", "strategy", form === "time" ? "date" : xName, y_label, "low", "high"], ...rows];
}

// It differs from every table's name, and from that of the figure's other views.
function fileName(figure, choice, format) {
  const dates = hasDates(figure) ? [choice.from, choice.to].filter(Number.isFinite).map(dateOf) : [];
  const zoomed = choice.boxes[figure.name] ? ["zoomed"] : [];
  return `${["figure", figure.name, ...figure.follows.map(one => choice[one]), ...dates, ...zoomed].join("-")}.${format}`;
}

// Away from the page a figure needs its own legend and notes.
async function imageOf(figure, choice, format) {
  const { traces, layout, keys } = plotOf(figure, choice, IMAGE_WIDTH);
  const named = traces.filter(trace => trace.showlegend);
  const note = wrapped([scopeOf(figure, choice), ...keys, ...data.footnotes].join(" "), NOTE_CHARACTERS);
  const noteHeight = LINE_HEIGHT * (linesIn(note) + 1);
  const footnote = {
    text: note, xref: "paper", yref: "paper", x: 0, y: 0, xanchor: "left", yanchor: "top", yshift: -layout.margin.b,
    align: "left", showarrow: false, font: { size: 10 },
  };
  const legendHeight = LEGEND_LINE * named.reduce((sum, trace) => sum + linesIn(trace.name), 0);
  const height = Math.max(layout.height, legendHeight + layout.margin.t + layout.margin.b) + noteHeight;
  const longestName = Math.max(0, ...named.flatMap(trace => trace.name.split("<br>")).map(line => line.length));
  const legendWidth = named.length && LEGEND_SAMPLE + 1.1 * CHARACTER_WIDTH * longestName;
  Object.assign(layout, {
    height, width: IMAGE_WIDTH + legendWidth, showlegend: named.length > 0, legend: { tracegroupgap: 0 },
    annotations: [...layout.annotations ?? [], footnote], margin: { ...layout.margin, b: layout.margin.b + noteHeight, r: layout.margin.r + legendWidth },
  });
  return Plotly.toImage({ data: traces, layout }, { format, width: layout.width, height, scale: format === "png" ? 2 : 1 });
}

async function downloadFigure(figure, format) {
  const choice = currentChoice();
  const name = fileName(figure, choice, format);
  if (format === "csv") downloadText(name, rowsOf(figure, choice).map(row => `${row.map(csvCell).join(",")}\n`).join(""));
  else download(name, await imageOf(figure, choice, format));
}
