"use strict";
// Places are in the first layer's pixels. Users' names are only ever set as text.
const page = JSON.parse(document.getElementById("content").textContent);
const $ = (selector) => document.querySelector(selector);
const canvas = $("canvas"), context = canvas.getContext("2d");
const view = { x: 0, y: 0, zoom: 1 }; // the place at the middle, and screen pixels for each pixel
const MOST_TILES = 1500, MOST_ZOOM = 64;
const tiles = new Map();
let marker = null, isDrawing = false;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const matrix = ([a, b, c, d, e, f]) => new DOMMatrix([a, d, b, e, c, f]);
const toScreen = () => new DOMMatrix()
  .translate(canvas.clientWidth / 2, canvas.clientHeight / 2).scale(view.zoom).translate(-view.x, -view.y);
const placeOf = (event) => toScreen().inverse().transformPoint({ x: event.offsetX, y: event.offsetY });
const rounded = (value) => String(Number(value.toPrecision(5)));

// Drawing

function tile(layer, level, row, column, load) {
  const address = `${layer.files}_files/${layer.top - level}/${column}_${row}.${layer.format}`;
  let image = tiles.get(address);
  if (!image && load) image = make("img", { src: address, onload: redraw });
  if (!image) return null;
  tiles.delete(address); // The map is kept in order of use, and the oldest tile is dropped.
  tiles.set(address, image);
  if (tiles.size > MOST_TILES) tiles.delete(tiles.keys().next().value);
  return image.naturalWidth ? image : null;
}

function drawTile(layer, level, row, column) {
  // Until a tile has loaded, its part of a coarser one stands in for it.
  for (let up = 0; level + up <= layer.top; up++) {
    const image = tile(layer, level + up, row >> up, column >> up, up === 0);
    if (!image) continue;
    const part = page.tile / 2 ** up, side = page.tile * 2 ** level;
    const left = (column % 2 ** up) * part, top = (row % 2 ** up) * part;
    const spill = 0.5 / Math.hypot(context.getTransform().a, context.getTransform().b);
    const drawn = side + (context.globalAlpha === 1 ? spill : 0); // or hairlines show between tiles
    return context.drawImage(image, left, top, part, part, column * side, row * side, drawn, drawn);
  }
}

function drawLayer(layer) {
  const toCanvas = new DOMMatrix().scale(devicePixelRatio).multiply(toScreen()).multiply(matrix(layer.place));
  const scale = Math.hypot(toCanvas.a, toCanvas.b);
  const level = Math.min(layer.top, Math.max(0, Math.floor(0.3 - Math.log2(scale))));
  const side = page.tile * 2 ** level;
  const corners = [0, canvas.width].flatMap((x) =>
    [0, canvas.height].map((y) => toCanvas.inverse().transformPoint({ x, y })));
  const span = (axis, size) => {
    const ends = corners.map((corner) => corner[axis]);
    return [Math.max(0, Math.floor(Math.min(...ends) / side)), Math.min(size, Math.max(...ends)) / side];
  };
  const [[left, right], [top, bottom]] = [span("x", layer.width), span("y", layer.height)];
  context.setTransform(toCanvas);
  context.globalAlpha = layer.opacity;
  context.imageSmoothingEnabled = scale < 3 && !(layer.classes.length && scale > 1);
  for (let row = top; row < bottom; row++)
    for (let column = left; column < right; column++) drawTile(layer, level, row, column);
}

function drawScaleBar() {
  const length = 120 / view.zoom * (page.metres || 1), power = 10 ** Math.floor(Math.log10(length));
  const round = power * [5, 2, 1].find((step) => step * power <= length);
  const [unit, name] = !page.metres ? [1, "px"] : round >= 1e3 ? [1e3, "km"] : round >= 1 ? [1, "m"] : [1e-3, "mm"];
  $("#scale").style.setProperty("--bar", `${120 * round / length}px`);
  $("#scale").textContent = `${rounded(round / unit)} ${name}`;
}

function draw() {
  isDrawing = false;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  page.layers.filter((layer) => layer.isShown).forEach(drawLayer);
  drawScaleBar();
  if (!marker) return;
  const { x, y } = toScreen().transformPoint(marker);
  context.setTransform(new DOMMatrix().scale(devicePixelRatio));
  context.globalAlpha = 1;
  context.arc(x, y, 7, 0, 2 * Math.PI);
  for (const [strokeStyle, lineWidth] of [["#000", 4], ["#fff", 2]])
    Object.assign(context, { strokeStyle, lineWidth }).stroke();
}

function redraw() {
  if (!isDrawing) requestAnimationFrame(draw);
  isDrawing = true;
}

// Moving

function bounds() {
  const corners = page.layers.flatMap((layer) => [0, layer.width].flatMap((x) =>
    [0, layer.height].map((y) => matrix(layer.place).transformPoint({ x, y }))));
  const [left, top] = ["x", "y"].map((axis) => Math.min(...corners.map((corner) => corner[axis])));
  const [right, bottom] = ["x", "y"].map((axis) => Math.max(...corners.map((corner) => corner[axis])));
  const zoom = Math.min(canvas.clientWidth / (right - left), canvas.clientHeight / (bottom - top));
  return { left, top, right, bottom, zoom };
}

function fit() {
  const { left, top, right, bottom, zoom } = bounds();
  Object.assign(view, { x: (left + right) / 2, y: (top + bottom) / 2, zoom });
  redraw();
}

function pan(across, down) {
  const { left, top, right, bottom } = bounds();
  view.x = Math.min(right, Math.max(left, view.x - across / view.zoom));
  view.y = Math.min(bottom, Math.max(top, view.y - down / view.zoom));
  redraw();
}

function zoom(factor, about = { ...view }) {
  const whole = bounds().zoom, before = view.zoom;
  view.zoom = Math.min(Math.max(MOST_ZOOM, whole), Math.max(whole / 2, before * factor));
  pan((view.x - about.x) * (view.zoom - before), (view.y - about.y) * (view.zoom - before));
}

function showPosition({ x, y }) {
  let text = `x ${Math.floor(x)}, y ${Math.floor(y)}`;
  if (page.transform) {
    const ground = matrix(page.transform).transformPoint({ x, y });
    const pixel = Math.hypot(page.transform[0], page.transform[3]);
    const digits = Math.max(0, Math.ceil(-Math.log10(pixel)) + 1);
    text += ` · ${ground.x.toFixed(digits)}, ${ground.y.toFixed(digits)} ${page.crs}`;
  }
  $("#position").textContent = text;
}

const pointers = new Map();
let travelled = 0;
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  travelled = pointers.size ? Infinity : 0;
  pointers.set(event.pointerId, { offsetX: event.offsetX, offsetY: event.offsetY });
};
canvas.onpointermove = (event) => {
  showPosition(placeOf(event));
  const last = pointers.get(event.pointerId);
  if (!last) return;
  const other = [...pointers.values()].find((each) => each !== last);
  const apart = (one, two) => Math.hypot(one.offsetX - two.offsetX, one.offsetY - two.offsetY);
  if (other) zoom(apart(event, other) / (apart(last, other) || 1), placeOf(other));
  else pan(event.offsetX - last.offsetX, event.offsetY - last.offsetY);
  travelled += apart(event, last);
  Object.assign(last, { offsetX: event.offsetX, offsetY: event.offsetY });
};
canvas.onpointerup = canvas.onpointercancel = (event) => {
  if (pointers.delete(event.pointerId) && event.type === "pointerup" && travelled < 6) inspect(placeOf(event));
};
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(2 ** (-event.deltaY / (event.deltaMode ? 9 : 300)), placeOf(event));
}, { passive: false });
const keys = {
  ArrowLeft: () => pan(80, 0), ArrowRight: () => pan(-80, 0), ArrowUp: () => pan(0, 80), ArrowDown: () => pan(0, -80),
  "+": () => zoom(2), "=": () => zoom(2), "-": () => zoom(0.5), 0: fit, Enter: () => inspect({ ...view }),
};
canvas.onkeydown = (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
  showPosition(view);
};

// Values

window.specflowValues = (text) => { document.currentScript.payload = text; };

async function valuesAt(layer, column, row) {
  const { step, side, type, missing, scales } = layer.values;
  const [x, y] = [column / step, row / step];
  const script = make("script", { src: `${layer.files}_values/${Math.floor(y / side)}_${Math.floor(x / side)}.js` });
  await new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror })));
  script.remove();
  const packed = new Blob([Uint8Array.from(atob(script.payload), (letter) => letter.charCodeAt(0))]);
  const bytes = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  const Stored = window[`${type[0].toUpperCase()}${type.slice(1)}Array`];
  const cells = new Stored(bytes), markers = new Stored(missing);
  return scales.map(([scale, offset], band) => {
    const stored = cells[(band * side + y % side) * side + x % side];
    return markers.includes(stored) ? NaN : stored * scale + offset;
  });
}

function plot(values, wavelengths) {
  const points = values.map((value, band) => [wavelengths ? wavelengths[band] : band + 1, value]);
  points.sort((one, other) => one[0] - other[0]);
  const known = values.filter(Number.isFinite), [first, last] = [points[0][0], points.at(-1)[0]];
  const low = Math.min(0, ...known), high = Math.max(...known, low + 1e-30);
  const steps = points.map(([place, value], index) => !Number.isFinite(value) ? "" :
    `${Number.isFinite(points[index - 1]?.[1]) ? "L" : "M"}${50 + 230 * (place - first) / (last - first || 1)},` +
    `${130 - 120 * (value - low) / (high - low)}h0`);
  const picture = make("div"); // Only numbers go into this markup.
  picture.innerHTML = `<svg viewBox="0 0 290 150" role="img" aria-label="The spectrum">
    <path d="M50,10V130H280" style="stroke:#888;stroke-width:1"/><path d="${steps.join("")}"/>
    <g text-anchor="end"><text x="46" y="14">${Number(high.toPrecision(3))}</text>
    <text x="46" y="133">${Number(low.toPrecision(3))}</text>
    <text x="280" y="145">${rounded(last)}${wavelengths ? " nm" : ""}</text></g>
    <text x="50" y="145">${wavelengths ? "" : "band "}${rounded(first)}</text></svg>`;
  return picture;
}

function download(layer, values, column, row) {
  // A spreadsheet would take a name that starts with one of these signs for a formula.
  const quoted = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const { wavelengths, labels } = layer.values;
  const rows = values.map((value, band) =>
    `${wavelengths ? wavelengths[band] : quoted(labels[band])},${Number.isFinite(value) ? Number(value.toPrecision(8)) : ""}`);
  const header = `${wavelengths ? "wavelength" : "band"},${quoted(`${layer.name} ${column} ${row}`)}`;
  const href = `data:text/csv;charset=utf-8,${encodeURIComponent([header, ...rows, ""].join("\n"))}`;
  return make("a", { href, download: `${layer.name}_${column}_${row}.csv` }, "Save as CSV");
}

async function reading(layer, place) {
  const { x, y } = matrix(layer.place).inverse().transformPoint(place);
  if (!layer.values || x < 0 || y < 0 || x >= layer.width || y >= layer.height) return [];
  const { step, labels, wavelengths, classBand, quantity } = layer.values;
  const [column, row] = [x, y].map((each) => Math.floor(each / step) * step);
  const heading = make("h2", {}, layer.name), values = await valuesAt(layer, column, row).catch(() => null);
  if (!values) return [heading, make("p", {}, "Its values are missing from this folder.")];
  if (!values.some(Number.isFinite)) return [heading, make("p", {}, "No data")];
  const named = (value, band) => band === classBand
    ? layer.classes.find(([code]) => code === value)?.[1] ?? (Number.isFinite(value) ? `Class ${value}` : "No class")
    : `${labels[band]}: ${rounded(value)}`;
  const isSpectrum = classBand === null && (values.length > 8 || (wavelengths && values.length > 2));
  const shown = isSpectrum ? [plot(values, wavelengths)] : values.map((v, band) => make("p", {}, named(v, band)));
  const resolution = step === 1 ? "at full resolution" : `one pixel in each ${step} × ${step} is kept`;
  const note = make("small", {}, `${isSpectrum && quantity ? `${quantity} at ` : ""}x ${column}, y ${row}; ${resolution}`);
  return [heading, ...shown, note, ...(classBand === null ? [download(layer, values, column, row)] : [])];
}

async function inspect(place) {
  marker = place;
  showPosition(place);
  redraw();
  const parts = (await Promise.all(page.layers.toReversed().map((layer) => reading(layer, place)))).flat();
  if (marker === place) $("#readings").replaceChildren(...parts);
}

// The panel

for (const layer of page.layers) {
  Object.assign(layer, { isShown: true, opacity: 1, top: Math.ceil(Math.log2(Math.max(layer.width, layer.height))) });
  const setting = (name, value) => (event) => { layer[name] = value(event.target); redraw(); };
  const legend = layer.classes.map(([, name, colour]) =>
    make("li", {}, make("span", { style: `background: rgb(${colour.map(Number)})` }), name));
  $("#layers").prepend(make("section", {},
    make("label", {}, make("input", { type: "checkbox", checked: true, onchange: setting("isShown", (box) => box.checked) }), " ", layer.name),
    make("input", { type: "range", value: 100, ariaLabel: `Opacity of ${layer.name}`, oninput: setting("opacity", (slider) => slider.value / 100) }),
    make("ul", {}, ...legend)));
}
document.title = $("h1").textContent = page.title;
$("#readings").hidden = !page.layers.some((layer) => layer.values);
[$("#in").onclick, $("#out").onclick, $("#fit").onclick] = [keys["+"], keys["-"], fit];
new ResizeObserver(redraw).observe(canvas);
fit();
showPosition(view);
canvas.focus({ focusVisible: false });
