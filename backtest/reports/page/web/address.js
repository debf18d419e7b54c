"use strict";
// The address holds the view: controls write to it, and the page is drawn from it.
const switches = document.getElementById("switches");
const BOX = "box-";  // then a figure's name: the zoom of a figure that has no dates, as x0,x1,y0,y1
const address = () => new URLSearchParams(location.hash.slice(1));

function currentChoice() {
  const asked = address();
  const day = name => Date.parse(asked.get(name)) / DAY;
  const choice = { hidden: new Set(asked.getAll("hide")), from: day("from"), to: day("to"), boxes: {} };
  if (choice.from > choice.to) [choice.from, choice.to] = [choice.to, choice.from];
  choice.isZoomed = Number.isFinite(choice.from) || Number.isFinite(choice.to);
  for (const { name } of data.figures.filter(figure => asked.has(BOX + figure.name))) {
    const [x0, x1, y0, y1] = asked.get(BOX + name).split(",").map(parseFloat);
    choice.boxes[name] = { x: x0 < x1 ? [x0, x1] : undefined, y: y0 < y1 ? [y0, y1] : undefined };
  }
  for (const select of switches.elements) {
    const values = [...select.options].map(option => option.value);
    choice[select.name] = values.includes(asked.get(select.name)) ? asked.get(select.name) : values[0];
  }
  return choice;
}

// An empty list removes a name. A change that `amends` the last one adds no step for the Back button.
function choose(changes, amends = false) {
  const asked = address();
  for (const [name, values] of Object.entries(changes)) {
    asked.delete(name);
    for (const value of [values].flat().filter(Boolean)) asked.append(name, value);
  }
  history[amends ? "replaceState" : "pushState"](null, "", `#${asked}`);
  dispatchEvent(new Event("choice"));
}

const NO_DATES = { from: [], to: [] };
const NO_BOXES = Object.fromEntries(data.figures.map(figure => [BOX + figure.name, []]));
