"use strict";
// From a view, as plots.py writes it, to Plotly's traces and layout. No statistic is computed here.
// A choice is what the address holds: see address.js.
const data = JSON.parse(document.getElementById("data").textContent);
const DAY = 86400000;  // milliseconds
const MOST_BANDS = 4;  // more would hide each other
// By the distance between ticks. These are narrower than Plotly's own.
const DATE_TICKS = [{ dtickrange: [null, 27 * DAY], value: "%m-%d\n%Y" }, { dtickrange: [28 * DAY, "M6"], value: "%b\n%Y" }];
const RECESSION_GREY = "#e6e6e6";
// In pixels.
const SUBPLOT_WIDTH = 300;
const PAPER_SUBPLOT_WIDTH = 220;  // three across, so that twelve fit on a sheet
const LINE_HEIGHT = 16;
const CHARACTER_WIDTH = 6.8;
const AXIS_ROOM = 60;  // beside a plot, for its numbers and its label
const DATE_TICK_WIDTH = 85;
const NUMBER_TICK_WIDTH = 70;
const HEAT_CELL_WIDTH = 40;  // holds "1.23"
const LINE_WIDTH = 1.6;  // a dash's lengths are multiples of it
const isPaper = () => document.body.classList.contains("paper");
const axisId = at => at ? at + 1 : "";  // Plotly's axes are x, x2, x3 and so on

const decoded = [];
const bytesOf = base64 => Uint8Array.from(atob(base64), byte => byte.charCodeAt(0));

function numbers(index) {
  decoded[index] ??= new Float32Array(bytesOf(data.arrays[index]).buffer);
  return Array.from(decoded[index]);
}

// Plotly reads some HTML in its labels.
const asText = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const wrapped = (text, width) =>
  text.split("\n").flatMap(line => line.match(new RegExp(`.{1,${width}}(?=\\s|$)|.{1,${width}}`, "gu")) ?? []).map(asText).join("<br>");
const linesIn = label => label ? label.split("<br>").length : 0;
const charactersIn = pixels => Math.max(8, Math.floor(pixels / CHARACTER_WIDTH));
const dateOf = day => new Date(day * DAY).toISOString().slice(0, 10);
const dateName = day => data.isMonthly ? dateOf(day).slice(0, 7) : dateOf(day);
const extent = values => values.filter(Number.isFinite).reduce(([low, high], one) => [Math.min(low, one), Math.max(high, one)], [Infinity, -Infinity]);

// The first and last day that a point stands for. A month's point is drawn in its middle.
function daysOf(day) {
  if (!data.isMonthly) return [day, day];
  const date = new Date(day * DAY);
  return [Date.UTC(date.getUTCFullYear(), date.getUTCMonth(), 1) / DAY, Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1, 0) / DAY];
}

function isInZoom(day, choice) {
  const [first, last] = daysOf(day);
  return !(last < choice.from || first > choice.to);  // true for the NaN that breaks a line
}

// The lines of a subplot that are picked, cut to the zoom so that the y axis fits what is in view.
function linesOf(subplot, choice) {
  const picked = subplot.lines.filter(([strategy]) => !choice.hidden.has(data.strategies[strategy].label));
  return picked.map(([strategy, ...arrays]) => {
    let columns = arrays.map(numbers);
    if (subplot.form === "time" && choice.isZoomed) {
      const isKept = columns[0].map(day => isInZoom(day, choice));
      columns = columns.map(values => values.filter((_, at) => isKept[at]));
    }
    const [x, y, low, high] = columns;
    return { strategy: data.strategies[strategy], x, y, low, high };
  });
}

// One closed outline for each unbroken run of a band.
function outline(x, low, high) {
  const points = [];
  let run = [];
  for (let at = 0; at <= x.length; at++) {
    if (Number.isFinite(low[at] + high[at])) { run.push(at); continue; }
    if (run.length) points.push(...run.map(i => [x[i], low[i]]), ...run.reverse().map(i => [x[i], high[i]]), [null, null]);
    run = [];
  }
  return { x: points.map(point => point[0]), y: points.map(point => point[1]) };
}

function lineTraces(subplot, lines, axes) {
  return lines.flatMap(({ strategy, x, y, low, high }) => {
    if (subplot.form === "time") x = x.map(day => Number.isNaN(day) ? null : day * DAY);
    const dash = strategy.dash.map(length => `${LINE_WIDTH * length}px`).join(",") || "solid";
    const line = {
      ...axes, x, y, name: wrapped(strategy.name, 40), legendgroup: strategy.name,
      mode: x.length < 3 ? "lines+markers" : "lines",
      line: { color: strategy.colour, dash, width: LINE_WIDTH },
      marker: { color: strategy.colour, symbol: strategy.symbol, size: 6, line: { width: 1.5, color: strategy.colour } },
      hovertemplate: "%{y:.4~r}",
    };
    if (subplot.is_stacked) return [{ ...line, stackgroup: "shares", fillcolor: strategy.colour, line: { color: strategy.colour, width: 0, shape: "hv" } }];
    if (subplot.form === "points") return [{ ...line, mode: "markers", marker: { ...line.marker, size: 11 }, hovertemplate: "%{x:.3~r}, %{y:.4~r}" }];
    if (!low || lines.length > MOST_BANDS) return [line];
    const band = { fill: "toself", fillcolor: `${strategy.colour}28`, mode: "none", hoverinfo: "skip", showlegend: false };
    return [{ ...axes, ...outline(x, low, high), ...band }, line];
  });
}

// A name beside each point, on the first side where it covers nothing. Where there is none, the legend names it.
function pointLabels(lines, ranges, size) {
  const toPixels = (value, [low, high], length) => (value - low) / (high - low) * length;
  const points = lines.map(({ strategy, x, y }) => ({ strategy, x: x[0], y: y[0], left: toPixels(x[0], ranges.x, size.width), up: toPixels(y[0], ranges.y, size.height) }));
  const taken = points.map(({ left, up }) => ({ left, up, width: 12, height: 12 }));
  const overlap = (a, b) => Math.abs(a.left - b.left) < (a.width + b.width) / 2 && Math.abs(a.up - b.up) < (a.height + b.height) / 2;
  const isInside = box => Math.abs(box.left - size.width / 2) < (size.width - box.width) / 2 && Math.abs(box.up - size.height / 2) < (size.height - box.height) / 2;
  const sides = [[0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]];
  return points.flatMap(point => {
    const text = wrapped(point.strategy.name, 24);
    const width = CHARACTER_WIDTH * Math.min(point.strategy.name.length, 24);
    const height = LINE_HEIGHT * linesIn(text);
    const boxes = sides.map(([right, up]) => ({ width, height, left: point.left + right * (width / 2 + 9), up: point.up + up * (height / 2 + 7) }));
    const box = boxes.find(one => isInside(one) && !taken.some(other => overlap(one, other)));
    if (!box) return [];
    taken.push(box);
    return [{ text, x: point.x, y: point.y, xshift: box.left - point.left, yshift: box.up - point.up, showarrow: false }];
  });
}

function padded([low, high]) {
  const margin = 0.12 * (high - low) || 0.1 * Math.abs(high) || 1;
  return [low - margin, high + margin];
}

// Rows of one height from the top down, with room above and below each. Gives the margins and each row's domain.
function rowsLayout(count, { above, height, below }) {
  const inner = count * height + (count - 1) * (above + below);
  const domains = Array.from({ length: count }, (_, row) => {
    const top = 1 - row * (above + height + below) / inner;
    return [Math.max(0, top - height / inner), top];
  });
  return { domains, layout: { height: above + inner + below, margin: { l: 10, r: 14, t: above, b: below } } };
}

// Ticks at 1, 2 and 5 would leave a narrow range without numbers.
function scaleOf(subplot, lines) {
  const [low, high] = extent(lines.flatMap(line => line.y));
  if (!subplot.is_log || high <= data.logScaleFrom * low) return { type: "linear" };
  const steps = high > 1000 * low ? [1] : [1, 2, 5];
  const tickvals = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++) tickvals.push(...steps.map(step => Number(`${step}e${power}`)));
  return { type: "log", tickvals, ticktext: tickvals.map(String) };
}

function subplotsPlot(view, choice, width, box) {
  const [{ form, x_label, is_stacked }] = view.subplots;
  const leastWidth = isPaper() ? PAPER_SUBPLOT_WIDTH : SUBPLOT_WIDTH;
  const fitting = Math.max(1, Math.floor(width / leastWidth));
  const columns = is_stacked ? 1 : Math.min(view.subplots.length, fitting);
  const rows = Math.ceil(view.subplots.length / columns);
  const heights = isPaper() ? { alone: 290, inRows: 110 } : { alone: Math.min(330, 0.75 * width), inRows: 160 };
  const size = { width: width / columns - AXIS_ROOM - 14, height: rows > 1 ? heights.inRows : heights.alone };
  const titles = view.subplots.map(subplot => wrapped(subplot.title, charactersIn(size.width)));
  const above = 12 + LINE_HEIGHT * Math.max(...titles.map(linesIn));
  const { domains, layout } = rowsLayout(rows, { above, height: size.height, below: x_label ? 52 : 44 });
  Object.assign(layout, { annotations: [], shapes: [], hovermode: form === "points" ? "closest" : "x unified" });
  const traces = [];
  const keys = new Set();
  const gap = AXIS_ROOM / width;
  view.subplots.forEach((subplot, at) => {
    const id = axisId(at);
    const x = `x${id}`;
    const y = `y${id}`;
    const lines = linesOf(subplot, choice);
    const left = at % columns * (1 + gap) / columns;
    const axis = { zeroline: false, gridcolor: "#eee", showline: true, linecolor: "#888" };
    const nticks = form === "time" ? Math.max(4, Math.floor(size.width / DATE_TICK_WIDTH)) : Math.max(7, Math.floor(size.width / NUMBER_TICK_WIDTH));
    const xAxis = {
      ...axis, anchor: y, domain: [left, Math.min(1, left + (1 + gap) / columns - gap)], showgrid: false, ticks: "outside", tickangle: 0,
      title: { text: asText(subplot.x_label), standoff: 6 }, range: box?.x, nticks,
    };
    const yAxis = {
      ...axis, ...scaleOf(subplot, lines), anchor: x, domain: domains[Math.floor(at / columns)], automargin: true, exponentformat: "none", nticks: 8,
      fixedrange: form === "time", matches: at && view.sharesY ? "y" : undefined, range: is_stacked ? [0, 1] : box?.y,
      title: { text: at % columns ? "" : wrapped(subplot.y_label, charactersIn(size.height)), standoff: 8 },
    };
    layout[`xaxis${id}`] = xAxis;
    layout[`yaxis${id}`] = yAxis;
    traces.push(...lineTraces(subplot, lines, { xaxis: x, yaxis: y }));

    const rule = { type: "line", line: { color: "#666", width: 1 }, layer: "below" };
    const across = { xref: `${x} domain`, x0: 0, x1: 1 };
    const upright = { yref: `${y} domain`, y0: 0, y1: 1 };
    if (subplot.level !== null) layout.shapes.push({ ...rule, ...across, yref: y, y0: subplot.level, y1: subplot.level });
    if (subplot.mark !== null) layout.shapes.push({ ...rule, ...upright, xref: x, x0: subplot.mark, x1: subplot.mark });
    const label = { xref: `${x} domain`, yref: `${y} domain`, x: 0.5, showarrow: false };
    if (titles[at]) layout.annotations.push({ ...label, y: 1, yanchor: "bottom", text: titles[at] });
    if (lines.some(line => line.low))
      keys.add(lines.length > MOST_BANDS ? `${subplot.band}: shaded when at most ${MOST_BANDS} strategies are drawn.` : `Coloured shading: ${subplot.band.toLowerCase()}.`);
    const [first, last] = extent(lines.flatMap(line => line.x));
    if (first > last) {
      layout.annotations.push({ ...label, y: 0.5, text: "Nothing to show for this choice" });
      xAxis.visible = false;
      yAxis.visible = false;
    } else if (form === "points") {
      xAxis.range ??= padded([first, last]);
      yAxis.range ??= padded(extent(lines.flatMap(line => line.y)));
      layout.annotations.push(...pointLabels(lines, { x: xAxis.range, y: yAxis.range }, size));
    } else if (form === "time") {
      const margin = first < last ? 0 : 1;
      const range = [daysOf(first)[0] - margin, daysOf(last)[1] + margin].map(dateOf);
      Object.assign(xAxis, { type: "date", tickformatstops: DATE_TICKS, hoverformat: data.isMonthly ? "%Y-%m" : "%Y-%m-%d", range });
      for (const [start, end] of data.recessions.filter(([start, end]) => start < last && end > first && !is_stacked)) {
        layout.shapes.push({ type: "rect", ...upright, xref: x, x0: dateOf(start), x1: dateOf(end), fillcolor: RECESSION_GREY, line: { width: 0 }, layer: "below" });
        keys.add("Grey bands are NBER recessions.");
      }
    }
  });
  const named = new Set();
  for (const trace of traces.filter(one => one.legendgroup)) {
    trace.showlegend = !named.has(trace.legendgroup);
    named.add(trace.legendgroup);
  }
  return { traces, layout, keys: [...keys] };
}

function heatRows(view, choice) {
  return view.labels.map((strategy, at) => ({ strategy: data.strategies[strategy], ratios: numbers(view.ratios[at]) }))
    .filter(row => !choice.hidden.has(row.strategy.label));
}

// Periods that do not fit across continue below, as a table's columns do.
function heatPlot(view, choice, width) {
  const rows = heatRows(view, choice);
  const isNarrow = width < 2 * SUBPLOT_WIDTH;
  const longestName = Math.min(isNarrow ? 16 : 30, Math.max(1, ...rows.map(row => row.strategy.name.length)));
  const names = rows.map(row => wrapped(row.strategy.name, longestName));
  const periods = view.periods.map(period => isNarrow ? wrapped(period.split("\n")[0], 20) : wrapped(period, 20));
  const scaleWidth = isNarrow ? 0 : 70;
  const fitting = Math.max(1, Math.floor((width - CHARACTER_WIDTH * longestName - scaleWidth - 30) / HEAT_CELL_WIDTH));
  const parts = Math.ceil(periods.length / fitting);
  const columns = Math.ceil(periods.length / parts);
  const rowHeight = 10 + LINE_HEIGHT * Math.max(1, ...names.map(linesIn));
  const slantedHeight = 0.72 * CHARACTER_WIDTH * Math.max(...periods.flatMap(period => period.split("<br>")).map(line => line.length));
  const { domains, layout } = rowsLayout(parts, { above: 12, height: rowHeight * Math.max(rows.length, 1), below: slantedHeight + 2 * LINE_HEIGHT });
  const colorbar = { thickness: 12, outlinewidth: 0, lenmode: "pixels", len: rowHeight * Math.max(rows.length, 4), y: 1, yanchor: "top" };
  const colorscale = view.colours.map((colour, at) => [at / (view.colours.length - 1), colour]);
  layout.coloraxis = { cmin: 1, cmax: view.highest, colorscale, showscale: !isNarrow, colorbar };
  const ticks = texts => ({ tickvals: [...texts.keys()], ticktext: texts, fixedrange: true, showgrid: false, zeroline: false });
  const traces = domains.map((domain, part) => {
    const id = axisId(part);
    const own = values => values.slice(part * columns, (part + 1) * columns);
    layout[`xaxis${id}`] = { ...ticks(own(periods)), anchor: `y${id}`, range: [-0.5, columns - 0.5], tickangle: -45, automargin: "left", ticklabeloverflow: "allow" };
    layout[`yaxis${id}`] = { ...ticks(names), anchor: `x${id}`, domain, autorange: "reversed", automargin: true };
    return {
      type: "heatmap", xaxis: `x${id}`, yaxis: `y${id}`, z: rows.map(row => own(row.ratios)), coloraxis: "coloraxis",
      xgap: 1, ygap: 1, texttemplate: "%{z:.2f}", textfont: { size: 12, color: "black" },
      customdata: names.map(name => own(view.periods).map(period => `${name}<br>${wrapped(period, 40)}`)),
      hovertemplate: "%{customdata}<br>%{z:.3f}<extra></extra>",
    };
  });
  return { traces, layout, keys: [] };
}

const viewOf = (figure, choice) => figure.views[figure.follows.map(one => choice[one]).join("|")];
const formOf = view => view.subplots?.[0].form ?? "heat";

// `keys` are sentences that explain the shading.
function plotOf(figure, choice, width) {
  const view = viewOf(figure, choice);
  const plot = view.subplots ? subplotsPlot(view, choice, width, choice.boxes[figure.name]) : heatPlot(view, choice, width);
  plot.layout = {
    width, showlegend: false, font: { family: "system-ui, sans-serif", size: 12, color: "#222" },
    hoverlabel: { namelength: -1, font: { size: 11 } },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",  // Plotly's drag would stop a finger from scrolling
    ...plot.layout,
  };
  return plot;
}

// What a figure shows, in words that hold away from the page too.
function scopeOf(figure, choice) {
  const view = viewOf(figure, choice);
  let dates = view.dates;
  if (formOf(view) === "time" && choice.isZoomed) {
    const [first, last] = extent(view.subplots.flatMap(subplot => linesOf(subplot, choice)).flatMap(line => line.x));
    dates = first <= last ? `${dateName(first)} to ${dateName(last)}` : "No dates";
    if (view.without) dates += `, without ${view.without}`;
    if (view.since) dates += `, measured from ${view.since}`;
  }
  const zoomed = choice.boxes[figure.name] ? "Zoomed in." : "";
  return [`${view.facts}.`, `${dates}.`, view.remarks, zoomed].filter(Boolean).join(" ");
}
