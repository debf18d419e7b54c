"use strict";
// From a view, as plots.py writes it, to Plotly's traces and layout. No statistic is computed here.
const data = JSON.parse(document.getElementById("data").textContent);
const DAY = 86400000, MOST_BANDS = 4, SUBPLOT_WIDTH = 300, GREY = "#e6e6e6";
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
const dateOf = day => new Date(day * DAY).toISOString().slice(0, 10);

// The lines of a subplot that are picked, cut to the zoom so that the y axis fits what is in view.
function linesOf(subplot, choice) {
  const picked = subplot.lines.filter(([strategy]) => !choice.hidden.has(data.strategies[strategy].label));
  return picked.map(([strategy, ...arrays]) => {
    let columns = arrays.map(numbers);
    if (subplot.form === "time") {
      const days = columns[0];
      columns = columns.map(values => values.filter((_, at) => !(days[at] < choice.from || days[at] > choice.to)));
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

function tracesOf(subplot, lines, axes) {
  return lines.flatMap(({ strategy, x, y, low, high }) => {
    if (subplot.form === "time") x = x.map(day => Number.isNaN(day) ? null : day * DAY);
    const dash = strategy.dash.map(length => `${1.6 * length}px`).join(",") || "solid";
    const isPoint = subplot.form === "points", value = "%{y:.4~r}";
    const line = {
      ...axes, x, y, name: wrapped(strategy.name, 40), legendgroup: strategy.label, showlegend: axes.xaxis === "x",
      mode: isPoint ? "markers+text" : x.length < 3 ? "lines+markers" : "lines",
      ...isPoint && { text: [wrapped(strategy.name, 24)], textposition: "top center", textfont: { color: strategy.colour, size: 10 }, cliponaxis: false },
      line: { color: strategy.colour, dash, width: 1.6 },
      marker: { color: strategy.colour, symbol: strategy.symbol, size: isPoint ? 11 : 6, line: { width: 1.5, color: strategy.colour } },
      hovertemplate: isPoint ? `%{x:.3~r}, ${value}` : value,
    };
    if (!low || lines.length > MOST_BANDS) return [line];
    const band = { fill: "toself", fillcolor: `${strategy.colour}28`, mode: "none", hoverinfo: "skip", showlegend: false };
    return [{ ...axes, ...outline(x, low, high), ...band }, line];
  });
}

function subplotsPlot(view, choice, width) {
  const columns = Math.min(view.subplots.length, Math.max(1, Math.floor(width / SUBPLOT_WIDTH)));
  const rows = Math.ceil(view.subplots.length / columns), rowHeight = rows > 1 ? 215 : 390;
  const traces = [], keys = new Set();
  const layout = {
    height: rows * rowHeight, annotations: [], shapes: [],
    hovermode: view.subplots[0].form === "points" ? "closest" : "x unified",
    grid: { rows, columns, pattern: "independent", xgap: 0.18, ygap: view.subplots[0].x_label ? 0.4 : 0.3 },
  };
  view.subplots.forEach((subplot, at) => {
    const id = at ? at + 1 : "", x = `x${id}`, y = `y${id}`, lines = linesOf(subplot, choice);
    const axis = { automargin: true, zeroline: false, gridcolor: "#eee", showline: true, linecolor: "#888" };
    traces.push(...tracesOf(subplot, lines, { xaxis: x, yaxis: y }));
    layout[`xaxis${id}`] = { ...axis, showgrid: false, ticks: "outside", title: { text: asText(subplot.x_label), standoff: 6 } };
    layout[`yaxis${id}`] = {
      ...axis, type: subplot.is_log ? "log" : "linear", exponentformat: "none", ...subplot.is_log && { dtick: "D2", minorloglabels: "complete" },
      fixedrange: subplot.form === "time", matches: at ? "y" : undefined,
      title: { text: at % columns ? "" : wrapped(subplot.y_label, rowHeight / 8 | 0), standoff: 8 },
    };
    const rule = { type: "line", line: { color: "#666", width: 1 }, layer: "below" };
    const across = { xref: `${x} domain`, x0: 0, x1: 1 }, upright = { yref: `${y} domain`, y0: 0, y1: 1 };
    if (subplot.level !== null) layout.shapes.push({ ...rule, ...across, yref: y, y0: subplot.level, y1: subplot.level });
    if (subplot.mark !== null) layout.shapes.push({ ...rule, ...upright, xref: x, x0: subplot.mark, x1: subplot.mark });
    const label = { xref: `${x} domain`, yref: `${y} domain`, x: 0.5, showarrow: false };
    if (subplot.title) layout.annotations.push({ ...label, y: 1, yanchor: "bottom", text: wrapped(subplot.title, 38) });
    if (!lines.some(line => line.x.length)) layout.annotations.push({ ...label, y: 0.5, text: "Nothing to show for this choice" });
    if (lines.some(line => line.low))
      keys.add(lines.length > MOST_BANDS ? `${subplot.band}: shaded when at most ${MOST_BANDS} strategies are picked.` : `Coloured shading: ${subplot.band.toLowerCase()}.`);
    if (subplot.form !== "time") return;
    const ends = lines.flatMap(line => line.x.filter(Number.isFinite).filter((_, i, all) => i === 0 || i === all.length - 1));
    const first = Math.min(...ends), last = Math.max(...ends);
    Object.assign(layout[`xaxis${id}`], { type: "date", hoverformat: data.dateFormat }, first < last && { range: [dateOf(first), dateOf(last)] });
    for (const [start, end] of data.recessions.filter(([start, end]) => start < last && end > first)) {
      layout.shapes.push({ type: "rect", ...upright, xref: x, x0: dateOf(start), x1: dateOf(end), fillcolor: GREY, line: { width: 0 }, layer: "below" });
      keys.add("Grey bands are NBER recessions.");
    }
  });
  return { traces, layout, keys: [...keys] };
}

function heatRows(view, choice) {
  return view.labels.map((strategy, at) => ({ strategy: data.strategies[strategy], ratios: numbers(view.ratios[at]) }))
    .filter(row => !choice.hidden.has(row.strategy.label));
}

function heatPlot(view, choice, width) {
  const rows = heatRows(view, choice), isNarrow = width < 2 * SUBPLOT_WIDTH;
  const names = rows.map(row => wrapped(row.strategy.name, isNarrow ? 14 : 34));
  const rowHeight = 12 + 14 * Math.max(1, ...names.map(name => name.split("<br>").length));
  const ticks = texts => ({ tickvals: [...texts.keys()], ticktext: texts, automargin: true, fixedrange: true, showgrid: false, zeroline: false });
  const periods = view.periods.map(period => isNarrow ? asText(period.split("\n")[0]) : wrapped(period, 18));
  const trace = {
    type: "heatmap", z: rows.map(row => row.ratios), zmin: 1, zmax: view.highest, colorscale: "Cividis", reversescale: true,
    xgap: 1, ygap: 1, texttemplate: "%{z:.2f}", showscale: !isNarrow,
    colorbar: { title: { text: wrapped(view.meaning, 18), side: "top" }, thickness: 12, outlinewidth: 0 },
    customdata: names.map(name => view.periods.map(period => `${name}<br>${wrapped(period, 40)}`)),
    hovertemplate: "%{customdata}<br>%{z:.3f}<extra></extra>",
  };
  const layout = { height: 180 + rowHeight * rows.length, xaxis: { ...ticks(periods), tickangle: isNarrow ? -90 : -35 }, yaxis: { ...ticks(names), autorange: "reversed" } };
  return { traces: [trace], layout, keys: [] };
}

function plotOf(view, choice, width) {
  const plot = (view.subplots ? subplotsPlot : heatPlot)(view, choice, width);
  plot.layout = {
    width, showlegend: false, margin: { l: 10, r: 14, t: 26, b: 10 }, font: { family: "system-ui, sans-serif", size: 12, color: "#222" },
    hoverlabel: { namelength: -1, font: { size: 11 } },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",  // a finger scrolls the page
    ...plot.layout,
  };
  return plot;
}

// The numbers that a figure shows, as rows of cells.
function rowsOf(view, choice) {
  if (!view.subplots) {
    const periods = view.periods.map(period => period.replace("\n", ", "));
    return [["strategy", ...periods], ...heatRows(view, choice).map(row => [row.strategy.name, ...row.ratios])];
  }
  const [{ form, x_label, y_label }] = view.subplots;
  const rows = view.subplots.flatMap(subplot => linesOf(subplot, choice).flatMap(({ strategy, x, y, low, high }) =>
    [...x.keys()].filter(at => Number.isFinite(y[at])).map(at =>
      [subplot.title || subplot.x_label, strategy.name, form === "time" ? dateOf(x[at]) : x[at], y[at], low?.[at], high?.[at]])));
  return [["panel", "strategy", form === "time" ? "date" : view.subplots.length > 1 ? "x" : x_label, y_label, "low", "high"], ...rows];
}
