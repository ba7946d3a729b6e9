// Draws one cell for each node on a canvas, because thousands of DOM elements would be slow.

import { amount, percent, use } from "./format.js";

const HINT = "Point at a node, or use the arrow keys.";
const SHADES = 6;
const HEIGHT = 290;
const SMALLEST = 7;
const LARGEST = 40;
const TILE = { width: 130, height: 48 }; // with room for a name, if there are few nodes

export class HeatMap {
  #nodes = [];
  #resource = "";
  #selected = "";
  #cursor = ""; // a node's name, because positions change between polls
  #grid = { columns: 1, width: 1, height: 1 };

  constructor(canvas, readout, open) {
    this.canvas = canvas;
    this.readout = readout;
    this.open = open;
    canvas.addEventListener("pointermove", (event) => this.#moveTo(this.#under(event)));
    canvas.addEventListener("click", (event) => this.#openNode(this.#under(event)));
    canvas.addEventListener("keydown", (event) => this.#press(event));
    canvas.addEventListener("focus", () => this.#moveTo(this.#nodes[Math.max(this.#at(), 0)]));
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
  }

  show(nodes, resource, selected) {
    if (selected && selected !== this.#selected) this.#cursor = selected;
    [this.#nodes, this.#resource, this.#selected] = [nodes, resource, selected];
    this.#draw();
  }

  #at() {
    return this.#nodes.findIndex((node) => node.name === this.#cursor);
  }

  #under({ offsetX, offsetY }) {
    const { columns, width, height } = this.#grid;
    const column = Math.min(Math.floor(offsetX / width), columns - 1);
    return this.#nodes[Math.floor(offsetY / height) * columns + column];
  }

  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const [at, all, { columns }] = [this.#at(), this.#nodes.length, this.#grid];
    const step = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -columns,
      ArrowDown: columns,
      PageUp: -10 * columns,
      PageDown: 10 * columns,
      Home: -all,
      End: all,
    }[event.key];
    if (step) this.#moveTo(this.#nodes[Math.max(0, Math.min(at + step, all - 1))]);
    else if (event.key === "Enter") this.#openNode(this.#nodes[at]);
    else return;
    event.preventDefault();
  }

  #openNode(node) {
    if (node) this.open(node.name);
  }

  #moveTo(node) {
    if (!node || node.name === this.#cursor) return;
    this.#cursor = node.name;
    this.#draw();
  }

  #draw() {
    const { canvas } = this;
    const across = canvas.clientWidth;
    const { columns, width, height, isTiled } = (this.#grid = grid(this.#nodes.length, across));
    const down = Math.max(Math.ceil(this.#nodes.length / columns) * height, 1);
    canvas.style.height = `${down}px`;
    [canvas.width, canvas.height] = [across * devicePixelRatio, down * devicePixelRatio];

    const [pen, colours] = [canvas.getContext("2d"), palette(canvas)];
    const gap = height > 14 ? 3 : 1;
    const edge = (column) => Math.round(column * width); // whole pixels, or cells would blur
    const box = (at) => {
      const [left, right] = [edge(at % columns), edge((at % columns) + 1)];
      return [left, Math.floor(at / columns) * height, right - left - gap, height - gap];
    };
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    this.#nodes.forEach((node, at) => paint(pen, colours, node, box(at), isTiled));

    const at = this.#at();
    if (at >= 0) {
      const [x, y, w, h] = box(at);
      outline(pen, colours.card, 3, [x - 1, y - 1, w + 2, h + 2]);
      outline(pen, colours.text, 2, [x - 1, y - 1, w + 2, h + 2]);
    }
    const text = at >= 0 ? describe(this.#nodes[at], this.#resource) : HINT;
    if (this.readout.textContent !== text) this.readout.textContent = text;
  }
}

function grid(count, across) {
  const columns = Math.max(Math.floor(across / TILE.width), 1);
  if (Math.ceil(count / columns) * TILE.height <= HEIGHT) {
    return { columns, width: across / columns, height: TILE.height, isTiled: true };
  }
  const fitting = Math.floor(Math.sqrt((across * HEIGHT) / count));
  const side = Math.max(SMALLEST, Math.min(fitting, LARGEST));
  const cells = Math.max(Math.floor(across / side), 1);
  return { columns: cells, width: across / cells, height: side };
}

function palette(element) {
  const style = getComputedStyle(element);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const named = ["card", "text", "line", "warn", "bad", "held"].map((name) => [name, colour(name)]);
  const heat = Array.from({ length: SHADES }, (_, shade) => colour(`heat-${shade}`));
  return { ...Object.fromEntries(named), heat };
}

/** The first shade is only for an unused node, and the last only for a full one. */
function shadeOf({ requested, allocatable }) {
  if (!requested) return 0;
  return Math.min(1 + Math.floor(((SHADES - 2) * requested) / allocatable), SHADES - 1);
}

function paint(pen, colours, node, box, isTiled) {
  const { requested, held, allocatable } = node;
  const [x, y, width, height] = box;
  const [isOver, shade] = [requested > allocatable, shadeOf(node)];
  if (allocatable || isOver) {
    pen.fillStyle = isOver ? colours.bad : colours.heat[shade];
    pen.fillRect(...box);
  } else {
    outline(pen, colours.line, 1, box);
  }
  if (node.cordoned) outline(pen, colours.warn, 2, box);
  if (node.isHolding) {
    const side = Math.min(0.75 * height, 16);
    corner(pen, colours.card, side + 1.5, x + width, y);
    corner(pen, colours.held, side, x + width, y);
  }
  if (isTiled) {
    const kept = held > 0 ? ` + ${percent(held, allocatable)} held` : "";
    pen.fillStyle = isOver || shade >= SHADES - 2 ? colours.card : colours.text;
    pen.fillText(shortened(pen, node.name, width - 20), x + 8, y + 19);
    pen.fillText(allocatable ? percent(requested, allocatable) + kept : "none", x + 8, y + 36);
  }
}

function corner(pen, colour, side, right, top) {
  pen.fillStyle = colour;
  pen.fill(new Path2D(`M ${right} ${top} v ${side} l ${-side} ${-side} z`));
}

function outline(pen, colour, thickness, [x, y, width, height]) {
  [pen.strokeStyle, pen.lineWidth] = [colour, thickness];
  pen.strokeRect(x + thickness / 2, y + thickness / 2, width - thickness, height - thickness);
}

/** Shortens a name by dropping its domain and then its middle, since names differ at the ends. */
function shortened(pen, fullName, width) {
  const name = pen.measureText(fullName).width > width ? fullName.split(/\.(?=\D)/)[0] : fullName;
  let text = name;
  for (let kept = name.length >> 1; kept > 0 && pen.measureText(text).width > width; kept--) {
    text = `${name.slice(0, kept)}…${name.slice(-kept)}`;
  }
  return text;
}

function describe({ name, requested, held, allocatable, cordoned, isHolding }, resource) {
  const load = allocatable
    ? `${use(resource, requested, allocatable)} ${resource}, ${percent(requested, allocatable)}`
    : `no ${resource}`;
  const ofOthers = isHolding ? ", with held room" : "";
  const kept = held > 0 ? `, and ${amount(resource, held)} held` : ofOthers;
  return `${name}: ${load}${kept}${cordoned ? ", cordoned" : ""}`;
}
