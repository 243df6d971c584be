// Makes elements. A string always becomes a text node, so names and keys can never become markup.

const SVG = "http://www.w3.org/2000/svg";
const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child);
  }
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => filled(document.createElementNS(SVG, tag), attributes, children);

function refill(element, ...children) {
  element.replaceChildren();
  filled(element, {}, children);
}

const row = (tag, cells, attributes = {}) => html("tr", attributes, cells.map((cell) => html(tag, {}, cell)));
const quiet = (...text) => html("p", { class: "quiet" }, text);
const badge = (status, text = status) => html("span", { class: `badge ${status}` }, text);

const grouped = (number) => number.toLocaleString("en");
const countOf = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const fixed = (number, digits, unit = "") => (number == null ? "–" : number.toFixed(digits) + unit);
const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
const significant = (number, digits = 3) => (number == null ? "–" : String(Number(number.toPrecision(digits))));
const rgb = (colour) => `rgb(${colour.join(" ")})`;

function colourScale(colours, labels) {
  const ramp = html("div", { style: `background: linear-gradient(to right, ${colours.map(rgb).join(", ")})` });
  return html("div", { class: "scale" }, ramp, html("div", {}, labels.map((label) => html("span", {}, label))));
}
