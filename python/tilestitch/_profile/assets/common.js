"use strict";
// What both views share: the data, the selection, and the handling of a canvas.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const sourceOf = new Map(Object.entries(data.source));
const edgeColours = new Map(Object.entries(data.edgeColours));

/** The call that is shown, and what is picked in it. */
const state = { call: null, graph: null, task: null, line: null, critical: null };

const PALETTE = [
  "#2a78d6", "#eb8a34", "#1fa97a", "#d95f8d", "#8a6ee0", "#d4b01f", "#2fb3cc", "#a9714b",
  "#7fae3a", "#d6493f",
];
const OTHER = "#98a1b2";
const lineColours = new Map(
  data.tables[0].rows.slice(0, PALETTE.length).map((row, rank) => [row[0], PALETTE[rank]]),
);
const colourOf = (line) => lineColours.get(line) ?? OTHER;
const theme = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** Strings among the children become text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

function scaled(value, units, step, digits) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; ++unit) value /= step;
  return `${Number(value.toPrecision(digits))} ${units[unit]}`;
}
const duration = (ns, digits = 3) => scaled(ns, ["ns", "µs", "ms", "s"], 1000, digits);
const size = (bytes) => scaled(bytes, ["B", "KiB", "MiB", "GiB"], 1024, 3);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Undefined for a join. */
const gridOf = (task) => state.graph.grids[state.graph.grid[task]];

function isDimmed(task) {
  if (state.critical && !state.critical.has(task)) return true;
  return state.line !== null && gridOf(task)?.line !== state.line;
}

/** The tasks that a task waits for (end 0) or holds up (end 1), looking through joins. */
function neighbours(task, end) {
  const found = new Map();
  const lists = end === 0 ? state.graph.into : state.graph.outOf;
  const open = new Set([task]);
  for (const from of open) {
    for (const edge of lists[from]) {
      if (!gridOf(edge[end])) open.add(edge[end]);
      else if (!found.has(edge[end])) found.set(edge[end], edge);
    }
  }
  return [...found].map(([other, [, , reason, buffer, box]]) => ({ other, reason, buffer, box }));
}

function describeGrid(grid, ...facts) {
  return [
    element("p", {}, swatch(colourOf(grid.line)), element("b", {}, grid.line)),
    element("code", {}, (sourceOf.get(grid.line) ?? "").replace("  <-  ", "\n<- ")),
    ...[...facts, `Kernel ${grid.kernel}, from ${grid.fuses || "no source line"}`].map((fact) =>
      element("p", { className: "note" }, fact),
    ),
  ];
}

function describeTask(task) {
  const { call, graph } = state;
  if (!gridOf(task)) return [element("b", {}, "A join: many tasks wait for many through it")];
  const ran = call.worker[task] === null
    ? "was cancelled"
    : `ran for ${duration(call.time[task])} on worker ${call.worker[task]}`;
  return describeGrid(gridOf(task), `Task ${task}, tile ${graph.tile[task]}, ${ran}`);
}

function showTooltip(event, content) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !content;
  if (!content) return;
  tooltip.replaceChildren(...content);
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsBelow = event.clientY + 16 + height < innerHeight;
  tooltip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - width - 20)}px`;
  tooltip.style.top = `${event.clientY + (fitsBelow ? 16 : -height - 8)}px`;
}

/** A canvas that zooms and pans. A subclass has paint, fit, zoom, pan, and hit. */
class View {
  constructor(id) {
    const canvas = (this.canvas = byId(id));
    this.context = canvas.getContext("2d");
    const change = (action) => {
      action();
      this.draw();
    };
    const zoomCentre = (factor) => () => this.zoom(factor, this.width / 2, this.height / 2);
    const keys = {
      "+": zoomCentre(2),
      "-": zoomCentre(0.5),
      0: () => this.fit(),
      ArrowLeft: () => this.pan(80, 0),
      ArrowRight: () => this.pan(-80, 0),
    };
    for (const [key, label, title] of [
      ["-", "−", "Zoom out"], ["+", "+", "Zoom in"], ["0", "Fit", "Show all"],
    ]) {
      const onclick = () => change(keys[key]);
      byId(`${id}-buttons`).append(element("button", { title, onclick }, label));
    }
    canvas.onkeydown = (event) => event.key in keys && change(keys[event.key]);
    canvas.onwheel = (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.pan(-event.deltaX, 0);
      change(() => this.zoom(Math.exp(-pixels / 400), event.offsetX, event.offsetY));
    };
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = { x: event.offsetX, y: event.offsetY, distance: 0 };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const { offsetX: x, offsetY: y } = event;
      showTooltip(event, !drag && this.hit(x, y)?.describe());
      if (!drag) return;
      change(() => this.pan(x - drag.x, y - drag.y));
      drag = { x, y, distance: drag.distance + Math.hypot(x - drag.x, y - drag.y) };
    };
    canvas.onpointerup = (event) => {
      if (drag?.distance < 4) selectTask(this.hit(event.offsetX, event.offsetY)?.task ?? null);
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = (event) => showTooltip(event, null);
  }

  get width() {
    return this.canvas.clientWidth;
  }

  get height() {
    return this.canvas.clientHeight;
  }

  draw() {
    const { canvas, context } = this;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px Inter, system-ui, sans-serif";
    context.textBaseline = "middle";
    this.paint(context);
  }
}

/** The longest of the texts that fits. */
function fillLabel(context, texts, x, y, width) {
  if (width < 24) return;
  const text = texts.find((candidate) => context.measureText(candidate).width <= width);
  if (text) context.fillText(text, x, y);
}

/** "a.py:1 from b.py:2", then ":1 from :2", then ":1". */
function lineLabels(line) {
  const numbers = line.match(/:\d+(?= from |$)/g) ?? [line];
  return [line, numbers.join(" from "), numbers[0]];
}

function traceCurve(context, x0, y0, x1, y1) {
  const bend = Math.max(Math.abs(x1 - x0) / 2, 12);
  context.moveTo(x0, y0);
  context.bezierCurveTo(x0 + bend, y0, x1 - bend, y1, x1, y1);
}
