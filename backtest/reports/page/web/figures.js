"use strict";
// A figure on the page: its legend, its zoom, and reading its values.
const LEAST_DRAG = 24;  // pixels: a finger that moves less has tapped
const SHEET_HEIGHT = 780;  // pixels of a Letter sheet that a heading, a legend and a caption leave
const LONG_STEP = 12;  // points, with Shift or Page Up and Page Down

// A point that has no room for its name is known by its marker alone.
function markerSample({ outline, symbol, colour }) {
  const fill = symbol.endsWith("-open") ? "none" : colour;
  return `<polygon points="${outline}" transform="translate(24 5) scale(4.5 -4.5)" fill="${fill}" stroke="${colour}" stroke-width="0.25"/>`;
}

function legendEntry(strategy, form, isStacked) {
  const entry = Object.assign(document.createElement(isStacked ? "span" : "button"), { textContent: strategy.name, title: strategy.summary ?? "" });
  const dashes = strategy.dash.map(length => LINE_WIDTH * length).join(" ");
  let sample = `<path d="M0 5H30" stroke="${strategy.colour}" stroke-width="2" stroke-dasharray="${dashes}"/>`;
  if (form === "points") sample = markerSample(strategy);
  if (isStacked) sample = `<rect x="12" width="18" height="10" fill="${strategy.colour}"/>`;
  entry.insertAdjacentHTML("afterbegin", `<svg aria-hidden="true">${sample}</svg>`);
  if (isStacked) return entry;
  entry.value = strategy.label;
  entry.ariaPressed = true;
  entry.onclick = () => {
    const { hidden } = currentChoice();
    if (!hidden.delete(strategy.label)) hidden.add(strategy.label);
    choose({ hide: [...hidden] });
  };
  return entry;
}

// Its buttons are kept while they name the same strategies, so that none is replaced under a click or the focus.
function showLegend(figure, view, choice) {
  const legend = figure.element.querySelector(".legend");
  const drawn = [...new Set(view.subplots?.flatMap(subplot => subplot.lines.map(line => line[0])) ?? view.labels)];
  if (legend.dataset.drawn !== String(drawn)) {
    const isStacked = Boolean(view.subplots?.[0].is_stacked);
    const button = (textContent, hide) => Object.assign(document.createElement("button"), { textContent, onclick: () => choose({ hide }) });
    const picks = isStacked ? [] : [button("all", []), button("none", data.strategies.map(one => one.label))];
    legend.replaceChildren(...drawn.map(at => legendEntry(data.strategies[at], formOf(view), isStacked)), ...picks);
    legend.dataset.drawn = drawn;
  }
  for (const entry of legend.querySelectorAll("[aria-pressed]")) entry.ariaPressed = !choice.hidden.has(entry.value);
}

function showFigure(figure, choice) {
  const { element } = figure;
  const view = viewOf(figure, choice);
  const area = element.querySelector(".plot");
  const { traces, layout, keys } = plotOf(figure, choice, element.clientWidth);
  const isDated = formOf(view) === "time";
  showLegend(figure, view, choice);
  const unzoomed = choice.isZoomed && !isDated ? "It does not follow the dates of the zoom." : "";
  element.querySelector("figcaption").textContent = [figure.caption, scopeOf(figure, choice), ...keys, view.switches, unzoomed].filter(Boolean).join(" ");
  element.querySelector(".unzoom").hidden = !(isDated ? choice.isZoomed : choice.boxes[figure.name]);
  element.querySelector(".reading").textContent = "";
  // A plot that is cut across two sheets loses its lines in Firefox, so a tall one shrinks to fit.
  const scale = isPaper() ? Math.min(1, SHEET_HEIGHT / layout.height) : 1;
  area.style.setProperty("--scale", scale);
  area.style.height = `${scale * layout.height}px`;
  const isNew = !area.data;
  Plotly.react(area, traces, layout, { displayModeBar: false, showTips: false, doubleClick: false });
  if (isNew) {
    followKeys(figure, area);
    if (view.subplots) followMouse(figure, area);
    if (view.subplots) followFinger(figure, area);
  }
}

const hasDates = figure => formOf(viewOf(figure, currentChoice())) === "time";
const unzoom = figure => choose(hasDates(figure) ? NO_DATES : { [BOX + figure.name]: [] });

// Ranges are as Plotly's axes hold them. Either may be missing.
function zoomTo(figure, x, y) {
  if (hasDates(figure)) return x && choose({ from: x[0].slice(0, 10), to: x[1].slice(0, 10) });
  const before = currentChoice().boxes[figure.name];
  const ends = [x ?? before?.x, y ?? before?.y].flatMap(range => range?.map(end => end.toPrecision(5)) ?? ["", ""]);
  choose({ [BOX + figure.name]: ends.join(",") });
}

function followMouse(figure, area) {
  area.on("plotly_relayout", event => {
    const [x, y] = ["x", "y"].map(letter => {
      const axis = Object.keys(event).find(key => key.startsWith(`${letter}axis`) && key.includes(".range"))?.split(".")[0];
      return axis && area.layout[axis].range;
    });
    if (x || y) zoomTo(figure, x, y);
  });
  area.on("plotly_doubleclick", () => unzoom(figure));
}

// The browser keeps upward drags for scrolling, and ends them with pointercancel.
function followFinger(figure, area) {
  const selection = Object.assign(document.createElement("div"), { className: "selection" });
  let drag;
  area.addEventListener("pointerdown", event => {
    const isOurs = event.pointerType !== "mouse" && !area.layout.dragmode && event.target.matches(".nsewdrag");
    drag = isOurs ? { start: event.clientX, frame: event.target.getBoundingClientRect(), id: event.target.dataset.subplot.match(/\d*$/)[0] } : undefined;
  });
  const ends = event => [drag.start, event.clientX].map(x => Math.min(Math.max(x, drag.frame.left), drag.frame.right)).sort((a, b) => a - b);
  area.addEventListener("pointermove", event => {
    if (!drag) return;
    const [left, right] = ends(event);
    const origin = area.getBoundingClientRect();
    Object.assign(selection.style, { left: `${left - origin.left}px`, width: `${right - left}px`, top: `${drag.frame.top - origin.top}px`, height: `${drag.frame.height}px` });
    area.append(selection);
  });
  area.addEventListener("pointercancel", () => { selection.remove(); drag = undefined; });
  area.addEventListener("pointerup", event => {
    selection.remove();
    if (!drag) return;
    const [left, right] = ends(event);
    const isDated = hasDates(figure);
    const [low, high] = area.layout[`xaxis${drag.id}`].range.map(end => isDated ? Date.parse(end) / DAY : end);
    const x = [left, right].map(pixel => low + (pixel - drag.frame.left) / drag.frame.width * (high - low));
    if (right - left >= LEAST_DRAG) zoomTo(figure, isDated ? x.map(dateOf) : x);
    else readNear(figure, Number(drag.id || 1) - 1, x[0]);
    drag = undefined;
  });
}

// For each subplot, the places at which values can be read, from left to right. `words` spells one.
function readingsOf(view, choice) {
  const spelled = value => String(Number(value.toPrecision(4)));
  const listed = pairs => pairs.filter(([, value]) => Number.isFinite(value)).map(([{ name }, value]) => `${name} ${spelled(value)}`).join("; ");
  if (!view.subplots) {
    const rows = heatRows(view, choice);
    return [view.periods.map((period, at) => ({ words: () => `${period.replace("\n", ", ")}: ${listed(rows.map(row => [row.strategy, row.ratios[at]]))}` }))];
  }
  return view.subplots.map(subplot => {
    const lines = linesOf(subplot, choice);
    const places = new Set(lines.flatMap(line => line.x.filter((_, at) => Number.isFinite(line.y[at]))));
    return [...places].sort((a, b) => a - b).map(x => ({
      x,
      words() {
        const place = subplot.form === "time" ? dateName(x) : `${subplot.x_label} ${spelled(x)}`;
        return `${[subplot.title, place].filter(Boolean).join(", ")}: ${listed(lines.map(line => [line.strategy, line.y[line.x.indexOf(x)]]))}`;
      },
    }));
  });
}

function read(figure, subplot, reading) {
  figure.element.querySelector(".reading").textContent = reading?.words() ?? "";
  const form = formOf(viewOf(figure, currentChoice()));
  if (!reading || !["time", "lines"].includes(form)) return;
  const id = axisId(subplot);
  Plotly.Fx.hover(figure.element.querySelector(".plot"), { xval: form === "time" ? reading.x * DAY : reading.x }, `x${id}y${id}`);
}

function readNear(figure, subplot, x) {
  const choice = currentChoice();
  const readings = readingsOf(viewOf(figure, choice), choice)[subplot];
  read(figure, subplot, readings.toSorted((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x))[0]);
}

// Left and right move along a subplot, and up and down from one subplot to the next. It starts at the end.
function followKeys(figure, area) {
  let subplot = 0;
  let place = Infinity;
  const clamped = (value, list) => Math.min(Math.max(value, 0), list.length - 1);
  function move(along, down) {
    const choice = currentChoice();
    const readings = readingsOf(viewOf(figure, choice), choice);
    subplot = clamped(subplot + down, readings);
    place = clamped(clamped(place, readings[subplot]) + along, readings[subplot]);
    read(figure, subplot, readings[subplot][place]);
  }
  area.ariaLabel = `${figure.title}. The arrow keys read its values.`;
  area.addEventListener("focus", () => area.matches(":focus-visible") && move(0, 0));
  area.addEventListener("blur", () => Plotly.Fx.unhover(area));
  area.addEventListener("keydown", event => {
    const step = event.shiftKey ? LONG_STEP : 1;
    const moves = { ArrowLeft: [-step, 0], ArrowRight: [step, 0], PageUp: [-LONG_STEP, 0], PageDown: [LONG_STEP, 0], Home: [-Infinity, 0], End: [Infinity, 0] };
    if (viewOf(figure, currentChoice()).subplots?.length > 1) Object.assign(moves, { ArrowUp: [0, -1], ArrowDown: [0, 1] });
    if (!moves[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(...moves[event.key]);
  });
}
