"use strict";
// The page as a whole: what the switches show, the reader's place, and printing.
const zoom = document.getElementById("zoom");
let waiting = [];  // figures still to draw, the nearest last
let timer;

// A copy of a table with its row names and the columns from `first` up to `end`.
function columnsOf(whole, first, end) {
  const table = whole.cloneNode(true);
  for (const row of table.rows) {
    let start = 0;
    for (const cell of [...row.cells]) {
      const span = cell.colSpan;
      const overlap = Math.max(0, Math.min(start + span, end) - Math.max(start, first));
      const kept = start === 0 ? overlap + 1 : overlap;  // the first column holds the row names
      if (kept) cell.colSpan = kept;
      else cell.remove();
      start += span;
    }
  }
  return table;
}

// A table that is too wide continues below, with its row names again, so that no column is out of view.
function fitTable(holder) {
  holder.whole ??= holder.firstElementChild;
  const { whole } = holder;
  const count = [...whole.tHead.rows].at(-1).cells.length;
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
  }
}

// What the reader is looking at stays where it is, however much `change` adds or removes above it.
function keepingPlace(change) {
  const eye = switches.offsetHeight + innerHeight / 8;
  const places = [...document.querySelectorAll(".place")];
  const isOnScreen = one => one.getBoundingClientRect().bottom > eye && one.getBoundingClientRect().top < innerHeight;
  const inUse = document.activeElement.closest(".place");
  const place = inUse && isOnScreen(inUse) ? inUse : places.find(isOnScreen);
  const before = place?.getBoundingClientRect().top;
  change();
  if (!place || !scrollY) return;
  const { top, height } = place.getBoundingClientRect();
  const wanted = Math.max(before, eye + LINE_HEIGHT - height);  // a part that has shrunk must not slip out of sight
  scrollBy(0, top - (before > eye ? before : Math.min(wanted, eye)));
}

function showTables(choice) {
  for (const part of document.querySelectorAll("[data-size]"))
    part.hidden = Object.entries(part.dataset).some(([name, value]) => choice[name] !== value);
  for (const holder of document.querySelectorAll("section:not([hidden]) .cells")) fitTable(holder);
  for (const link of document.querySelectorAll("nav a")) link.hidden = !document.getElementById(link.hash.slice(1)).offsetHeight;
}

// `typedIn` is a date field that is left as it is.
function show(typedIn) {
  const choice = currentChoice();
  for (const select of switches.elements) select.value = choice[select.name];
  for (const field of [zoom.elements.from, zoom.elements.to].filter(one => one !== typedIn))
    field.value = Number.isFinite(choice[field.name]) ? dateOf(choice[field.name]) : "";
  zoom.elements.problem.value = "";
  document.documentElement.style.setProperty("--bar", `${switches.offsetHeight}px`);
  keepingPlace(() => showTables(choice));
  const distance = ({ element }) => Math.abs(element.getBoundingClientRect().top - innerHeight / 4);
  waiting = data.figures.toSorted((a, b) => distance(b) - distance(a));
  drawNext();
}

// One figure at a time, the nearest first, so that the page answers at once.
function drawNext() {
  clearTimeout(timer);
  if (waiting.length) keepingPlace(() => showFigure(waiting.pop(), currentChoice()));
  document.getElementById("figures").ariaBusy = waiting.length > 0;
  if (waiting.length) timer = setTimeout(drawNext);
}

// A date field reports every keystroke. Only whole dates count, and all the typing in it is one step back.
let editedField;
zoom.addEventListener("focusout", () => { editedField = undefined; });
zoom.onsubmit = event => event.preventDefault();
zoom.onchange = ({ target }) => {
  const { from, to, problem } = zoom.elements;
  if (!from.validity.valid || !to.validity.valid) return;
  if (from.value && to.value && from.value > to.value) {
    problem.value = "The first date is after the last, so the zoom is unchanged.";
    return;
  }
  choose({ from: from.value, to: to.value }, editedField === target);
  editedField = target;
};
document.getElementById("unzoom").onclick = () => choose({ ...NO_DATES, ...NO_BOXES });
switches.onchange = ({ target }) => {
  const dates = target.name === "period" ? NO_DATES : {};
  choose({ [target.name]: target.value, ...NO_BOXES, ...dates });
};

for (const figure of data.figures) {
  figure.element = document.getElementById("figure").content.firstElementChild.cloneNode(true);
  figure.element.dataset.figure = figure.name;
  figure.element.querySelector("h3").textContent = figure.title;
  figure.element.querySelector(".unzoom").onclick = () => unzoom(figure);
  for (const one of figure.element.querySelectorAll(".downloads button[value]")) one.onclick = () => downloadFigure(figure, one.value);
  document.getElementById("figures").append(figure.element);
}
for (const one of document.querySelectorAll("[data-table] button"))
  one.onclick = () => downloadTable(one.parentElement.dataset.table, one.value);

// A link within the page leaves the address alone, since that holds the view.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = event => {
    event.preventDefault();
    const target = document.getElementById(link.hash.slice(1));
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  };
}

addEventListener("choice", () => show(document.activeElement));
addEventListener("hashchange", () => {
  editedField = undefined;
  show();
});
let drawnWidth = document.body.clientWidth;
addEventListener("resize", () => {
  if (document.body.clientWidth === drawnWidth || isPaper()) return;
  drawnWidth = document.body.clientWidth;
  show();
});

// Paper has a width of its own, so the tables are split and the figures drawn again for it, at once.
function layOut(isForPaper) {
  document.body.classList.toggle("paper", isForPaper);
  const choice = currentChoice();
  waiting = [];
  showTables(choice);
  for (const figure of data.figures) showFigure(figure, choice);
}
let placeBeforePrint;
addEventListener("beforeprint", () => {
  placeBeforePrint = scrollY;
  layOut(true);
});
addEventListener("afterprint", () => {
  layOut(false);
  scrollTo(0, placeBeforePrint);
});
show();
