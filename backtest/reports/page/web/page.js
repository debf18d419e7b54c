"use strict";
// The address holds the view: controls write to it, and the page is drawn from it.
const PAPER_WIDTH = 690, IMAGE_WIDTH = 960;
const switches = document.getElementById("switches"), zoom = document.getElementById("zoom");
let waiting = [], timer;
const address = () => new URLSearchParams(location.hash.slice(1));

function currentChoice() {
  const asked = address(), day = (name, otherwise) => Date.parse(asked.get(name)) / DAY || otherwise;
  const choice = { hidden: new Set(asked.getAll("hide")), from: day("from", -Infinity), to: day("to", Infinity) };
  for (const select of switches.elements) {
    const values = [...select.options].map(option => option.value);
    choice[select.name] = values.includes(asked.get(select.name)) ? asked.get(select.name) : values[0];
  }
  return choice;
}

function choose(changes) {
  const asked = address();
  for (const [name, values] of Object.entries(changes)) {
    asked.delete(name);
    for (const value of [values].flat().filter(Boolean)) asked.append(name, value);
  }
  history.pushState(null, "", `#${asked}`);
  show();
}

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

async function downloadFigure(figure, format) {
  const choice = currentChoice(), view = viewOf(figure, choice);
  const name = `${[figure.name, ...figure.follows.map(one => choice[one])].join("-")}.${format}`;
  if (format === "csv") return downloadText(name, rowsOf(view, choice).map(row => `${row.map(csvCell).join(",")}\n`).join(""));
  // Away from the page it needs its own legend and notes.
  const { traces, layout, keys } = plotOf(view, choice, IMAGE_WIDTH);
  const note = wrapped([view.scope, ...keys, ...data.warnings].join(" "), 170), room = 70 + 14 * note.split("<br>").length;
  const footnote = { text: note, xref: "paper", yref: "paper", x: 0, y: 0, xanchor: "left", yanchor: "top", yshift: -60, align: "left", showarrow: false, font: { size: 10 } };
  Object.assign(layout, { showlegend: Boolean(view.subplots), legend: { tracegroupgap: 0 }, height: Math.max(layout.height, 20 * data.strategies.length + 60) + room });
  if (view.subplots) Object.assign(layout, { annotations: [...layout.annotations, footnote], margin: { ...layout.margin, b: room } });
  else layout.xaxis.title = { text: note, font: footnote.font };
  download(name, await Plotly.toImage({ data: traces, layout }, { format, width: IMAGE_WIDTH, height: layout.height, scale: format === "png" ? 2 : 1 }));
}

const viewOf = (figure, choice) => figure.views[figure.follows.map(one => choice[one]).join("|")];

function button(text, onclick) {
  return Object.assign(document.createElement("button"), { textContent: text, onclick });
}

function legendEntry(strategy, isPoint, hidden) {
  const entry = button(strategy.name, () => {
    if (!hidden.delete(strategy.label)) hidden.add(strategy.label);
    choose({ hide: [...hidden] });
  });
  const dashes = strategy.dash.map(length => 1.6 * length).join(" ");
  const sample = isPoint ? `<circle cx="24" cy="5" r="5" fill="${strategy.colour}"/>`
    : `<path d="M0 5H30" stroke="${strategy.colour}" stroke-width="2" stroke-dasharray="${dashes}"/>`;
  entry.insertAdjacentHTML("afterbegin", `<svg aria-hidden="true">${sample}</svg>`);
  entry.setAttribute("aria-pressed", !hidden.has(strategy.label));
  entry.title = strategy.summary;
  return entry;
}

function showFigure(figure, choice) {
  const { element } = figure, view = viewOf(figure, choice), area = element.querySelector(".plot");
  const { traces, layout, keys } = plotOf(view, choice, element.clientWidth), form = view.subplots?.[0].form;
  const drawn = new Set(view.subplots ? view.subplots.flatMap(subplot => subplot.lines.map(line => line[0])) : view.labels);
  const legend = element.querySelector(".legend"), focused = [...legend.children].indexOf(document.activeElement);
  legend.replaceChildren(
    ...[...drawn].map(at => legendEntry(data.strategies[at], form === "points", new Set(choice.hidden))),
    button("all", () => choose({ hide: [] })),
    button("none", () => choose({ hide: data.strategies.map(one => one.label) })),
  );
  legend.children[focused]?.focus({ preventScroll: true });
  const isZoomed = choice.from > -Infinity || choice.to < Infinity;
  const zoomed = isZoomed ? [form === "time" ? "Zoomed in: values are still those of the whole period." : "It does not follow the zoom."] : [];
  element.querySelector("figcaption").textContent = [figure.caption, view.scope, ...keys, ...zoomed].join(" ");
  area.style.setProperty("--to-paper", Math.min(1, PAPER_WIDTH / layout.width));
  const isNew = !area.data;
  Plotly.react(area, traces, layout, { displayModeBar: false, showTips: false, doubleClick: form === "time" ? false : "autosize" });
  if (isNew && form === "time") followZoom(area);
}

function followZoom(area) {
  area.on("plotly_relayout", event => {
    const [from, to] = [0, 1].map(end => Object.entries(event).find(([key]) => /^xaxis\d*\./.test(key) && key.endsWith(`range[${end}]`))?.[1]);
    if (from && to) choose({ from: from.slice(0, 10), to: to.slice(0, 10) });
  });
  area.on("plotly_doubleclick", () => choose({ from: [], to: [] }));
}

// A copy of a table with its row names and the columns from `first` up to `end`.
function columnsOf(whole, first, end) {
  const table = whole.cloneNode(true);
  for (const row of table.rows) {
    let start = 0;
    for (const cell of [...row.cells]) {
      const span = cell.colSpan, kept = Math.max(0, Math.min(start + span, end) - Math.max(start, first)) + (start ? 0 : 1);
      if (kept) cell.colSpan = kept;
      else cell.remove();
      start += span;
    }
  }
  return table;
}

// A table that is too wide continues below, with its row names again, so that no column is out of view.
function fitTable(holder) {
  const whole = holder.whole ??= holder.firstElementChild, count = whole.tBodies[0].rows[0].cells.length;
  const groups = [...whole.querySelectorAll(".groups th")].flatMap(cell => Array(cell.colSpan).fill(cell.textContent));
  const splitsGroup = end => Boolean(groups[end]) && groups[end] === groups[end - 1];
  holder.replaceChildren();
  for (let first = 1, end; first < count; first = end) {
    const ends = Array.from({ length: count - first }, (_, back) => count - back);
    let table;
    for (end of [...ends.filter(one => !splitsGroup(one)), ...ends]) {
      table?.remove();
      table = holder.appendChild(columnsOf(whole, first, end));
      if (table.offsetWidth <= holder.clientWidth) break;
    }
    table.style.setProperty("--to-paper", Math.min(1, PAPER_WIDTH / table.offsetWidth));
  }
}

function show() {
  const choice = currentChoice();
  for (const select of switches.elements) select.value = choice[select.name];
  for (const name of ["from", "to"])
    if (zoom.elements[name] !== document.activeElement) zoom.elements[name].value = Number.isFinite(choice[name]) ? dateOf(choice[name]) : "";
  for (const part of document.querySelectorAll("[data-size]"))
    part.hidden = Object.entries(part.dataset).some(([name, value]) => choice[name] !== value);
  for (const holder of document.querySelectorAll("section:not([hidden]) .cells")) fitTable(holder);
  const distance = ({ element }) => Math.abs(element.getBoundingClientRect().top - innerHeight / 4);
  waiting = data.figures.toSorted((a, b) => distance(b) - distance(a));
  drawNext();
}

// One figure at a time, the nearest first, so that the page answers at once.
function drawNext() {
  clearTimeout(timer);
  if (waiting.length) showFigure(waiting.pop(), currentChoice());
  document.getElementById("figures").ariaBusy = waiting.length > 0;
  if (waiting.length) timer = setTimeout(drawNext);
}

for (const figure of data.figures) {
  figure.element = document.getElementById("figure").content.firstElementChild.cloneNode(true);
  figure.element.dataset.figure = figure.name;
  figure.element.querySelector("h3").textContent = figure.title;
  for (const one of figure.element.querySelectorAll(".downloads button")) one.onclick = () => downloadFigure(figure, one.value);
  document.getElementById("figures").append(figure.element);
}
for (const one of document.querySelectorAll("[data-table] button"))
  one.onclick = () => downloadTable(one.parentElement.dataset.table, one.value);
switches.onchange = ({ target }) => choose({ [target.name]: target.value, ...target.name === "period" && { from: [], to: [] } });
zoom.onchange = ({ target }) => choose({ [target.name]: target.value });
zoom.onsubmit = event => event.preventDefault();
document.getElementById("unzoom").onclick = () => choose({ from: [], to: [] });
addEventListener("hashchange", show);
addEventListener("beforeprint", () => { while (waiting.length) drawNext(); });
let drawnWidth = document.body.clientWidth;
addEventListener("resize", () => {
  if (document.body.clientWidth === drawnWidth || matchMedia("print").matches) return;
  drawnWidth = document.body.clientWidth;
  show();
});
show();
