// The explorer's picture. The browser owns the points: it moves them at once, and keeps their
// history. Python answers each list of points with a frame, which frames.py describes.
// Text from the user's data is only ever set as a text node.

const WIDTH = 760, HEIGHT = 390;
const PLANE = { left: 72, top: 26, width: 400, height: 320 };
const STAIRS = { left: 530, top: 26, width: 222, height: 320 };
const MARGINS = [-2, 4]; // the staircase's view of y·f(x). A point beyond it is drawn at the edge.
const TOOLS = [-1, 1, 0]; // by the index of the `click` control: the class to add, or 0 to delete
const REACH = 11; // how near the pointer must be to pick a point, in the picture's units
const UNDO_STEPS = 200;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const digits = (value) => String(Number(value.toPrecision(4))).replace("-", "−");
const samePoint = (p, q) => q !== undefined && p.every((value, k) => value === q[k]);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** From a panel's own coordinates, which run from 0 to 1 across and up it, to the picture's. */
const inPanel = (panel, [across, up]) => [
  panel.left + across * panel.width,
  panel.top + (1 - up) * panel.height,
];

/** The staircase panel's coordinates for y·f(x), and for α as a fraction of the step's height. */
const onStairs = (margin, height) => [
  0.04 + (0.92 * (clamp(margin, ...MARGINS) - MARGINS[0])) / (MARGINS[1] - MARGINS[0]),
  0.05 + 0.9 * height,
];

/** A circle for class +1, or a square of the same area for class −1. */
function marker(sign, role, [x, y], r) {
  const look = `svm-point ${sign > 0 ? "svm-plus" : "svm-minus"} svm-${role}`;
  if (sign > 0) return svg("circle", { class: look, cx: x, cy: y, r });
  const side = 1.772 * r;
  return svg("rect", { class: look, x: x - side / 2, y: y - side / 2, width: side, height: side });
}

const segment = (look, [x1, y1], [x2, y2]) => svg("line", { class: look, x1, y1, x2, y2 });
const words = (text, [x, y], look = "") => svg("text", { class: look, x, y }, text);

function upright(text, [x, y]) {
  return svg("text", { transform: `translate(${x} ${y}) rotate(-90)` }, text);
}

/** A panel's border, title and ticks. A tick is [its position from 0 to 1, its label]. */
function axes(panel, title, xName, xTicks, yTicks) {
  const { left, top, width, height } = panel;
  const parts = [
    svg("rect", { class: "svm-border", x: left, y: top, width, height }),
    words(title, [left + width / 2, top - 9], "svm-heading"),
    words(xName, [left + width / 2, top + height + 38]),
  ];
  const crowded = xTicks.some(([, label]) => label.length > 7);
  xTicks.forEach(([share, label], k) => {
    const [x, y] = inPanel(panel, [share, 0]);
    parts.push(segment("svm-border", [x, y], [x, y + 4]));
    if (!crowded || k % 2 === 0) parts.push(words(label, [x, y + 19]));
  });
  const long = yTicks.some(([, label]) => label.length > 5);
  yTicks.forEach(([share, label], k) => {
    const [x, y] = inPanel(panel, [0, share]);
    parts.push(segment("svm-border", [x - 4, y], [x, y]));
    if (!long) parts.push(words(label, [x - 7, y + 5], "svm-end"));
    else if (k % 2 === 0) parts.push(upright(label, [x - 9, y]));
  });
  return svg("g", {}, ...parts);
}

function legend(classes) {
  const key = (name, shape) => html("span", {}, svg("svg", { viewBox: "0 0 18 14" }, shape), name);
  const line = (look) => segment(look, [0, 7], [18, 7]);
  return html(
    "div",
    { class: "svm-legend" },
    key(`class ${classes[0]}`, marker(-1, "inactive", [9, 7], 5)),
    key(`class ${classes[1]}`, marker(1, "inactive", [9, 7], 5)),
    key("0 < α < C", marker(1, "free svm-key", [9, 7], 5)),
    key("α = C", marker(1, "bounded svm-key", [9, 7], 5)),
    key("f = 0", line("svm-boundary")),
    key("f = ±1", line("svm-margin")),
    key("short of its margin", line("svm-slack")),
  );
}

/** Draws the points as they are, over the latest frame, which may be for earlier points. */
class Drawing {
  constructor(el, setting) {
    this.axes = setting.axes;
    const [across, up] = this.axes;
    const ticks = ({ ends: [low, high], ticks }) =>
      ticks.map(([value, label]) => [(value - low) / (high - low), label]);
    const steps = [-1, 0, 1, 2, 3].map((m) => [onStairs(m, 0)[0], digits(m)]);
    const heights = [0, 1].map((height) => [onStairs(0, height)[1], digits(height)]);
    const { left: x, top: y, width, height } = PLANE;

    // Python's paths are in coordinates from 0 to 1, with the second axis upwards.
    this.field = svg("g", { transform: `matrix(${width} 0 0 ${-height} ${x} ${y + height})` });
    this.slack = svg("svg", { x, y, width, height, viewBox: `${x} ${y} ${width} ${height}` });
    this.points = svg("g", { class: "svm-points" });
    this.stairs = svg("g", { class: "svm-stairs" });
    this.focus = svg("g", { class: "svm-focus svm-answer" });
    this.plane = svg("rect", { class: "svm-plane", x, y, width, height });
    this.picture = svg(
      "svg",
      { class: "svm-picture", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" },
      svg("g", { class: "svm-answer" }, this.field, this.slack, this.stairs),
      axes(PLANE, "Primal: the boundary", across.name, ticks(across), ticks(up)),
      upright(up.name, [14, y + height / 2]),
      axes(STAIRS, "Dual: α", "y·f(x)", steps, heights),
      this.plane,
      this.points,
      this.focus,
    );
    this.title = html("strong", { class: "svm-claim", role: "status" });
    this.numbers = html("div", { class: "svm-numbers svm-answer" });
    this.notes = html("div", { class: "svm-notes svm-claim" });
    this.undo = html("button", { type: "button" }, "undo");
    this.clear = html("button", { type: "button" }, "clear");
    const waiting = html("strong", { class: "svm-waiting" }, "Out of date: waiting for Python…");
    this.root = html(
      "div",
      { class: "svm-explorer tex2jax_ignore mathjax_ignore" },
      html("style", {}, `.svm-still-${setting.key} { display: none }`),
      this.picture,
      legend(setting.classes),
      html("div", { class: "svm-headline" }, this.title, waiting, this.undo, this.clear),
      this.numbers,
      this.notes,
    );
    el.append(this.root);
  }

  /** Where a point of the data lies in the picture. */
  place(point) {
    const shares = this.axes.map(({ ends: [low, high] }, k) => (point[k] - low) / (high - low));
    return inPanel(PLANE, shares);
  }

  /** Where the pointer lies in the picture. */
  pointer({ clientX, clientY }) {
    const inverse = this.picture.getScreenCTM().inverse();
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(inverse);
    return [x, y];
  }

  /** The point of the data under the pointer, or the nearest one that is in view. */
  coordinates(event) {
    const [x, y] = this.pointer(event);
    const shares = [(x - PLANE.left) / PLANE.width, 1 - (y - PLANE.top) / PLANE.height];
    return this.axes.map(({ ends: [low, high] }, k) => low + clamp(shares[k], 0, 1) * (high - low));
  }

  showFrame(frame) {
    const { regions = [], curves = [], marks = [], instead = [] } = frame;
    this.frame = frame;
    this.largest = Math.max(0, ...marks.map((mark) => mark.alpha)) || 1;
    this.field.replaceChildren(
      ...["M0,0 1,0 1,1 0,1", ...regions]
        .filter(() => regions.length)
        .map((d, k) => svg("path", { class: `svm-tint-${k}`, d })),
      ...curves.map((d, k) => svg("path", { class: k === 1 ? "svm-boundary" : "svm-margin", d })),
    );
    if (frame.star) {
      const [x, y] = inPanel(PLANE, frame.star);
      this.star = svg("text", { class: "svm-star", x, y: y + 10 }, "★");
    } else this.star = null;

    const hard = frame.C === null;
    const corners = [[MARGINS[0], 1], [1, 1], [1, 0], [MARGINS[1], 0]].slice(hard ? 1 : 0);
    const guide = corners.map((corner) => inPanel(STAIRS, onStairs(...corner))).join(" ");
    const parts = instead.map((line, k) => words(line, inPanel(STAIRS, [0.5, 0.52 - 0.07 * k])));
    if (marks.length) {
      parts.push(
        svg("polyline", { class: "svm-guide", points: guide }),
        upright(hard ? "α / largest α" : "α / C", [STAIRS.left - 14, STAIRS.top + STAIRS.height / 2]),
        ...marks.map((mark, i) => marker(frame.points[i][2], mark.role, this.step(mark), 4.5)),
      );
    }
    this.stairs.replaceChildren(...parts);

    this.title.textContent = frame.title;
    this.picture.setAttribute("aria-label", frame.title);
    this.numbers.replaceChildren(
      ...frame.numbers.map(([name, value]) =>
        html("span", {}, `${name} `, html("b", { "data-number": name }, value)),
      ),
    );
    this.notes.textContent = frame.notes.join(" ");
  }

  /** Where a point's mark lies on the staircase. */
  step({ margin, alpha }) {
    return inPanel(STAIRS, onStairs(margin, alpha / (this.frame.C ?? this.largest)));
  }

  /** What the frame says of each point. One that was added since has no mark yet. */
  marksOf(points) {
    const { marks = [], points: solved } = this.frame;
    if (solved.length === points.length) return marks;
    const markAt = new Map(solved.map((point, i) => [String(point), marks[i]]));
    return points.map((point) => markAt.get(String(point)));
  }

  /** Mark the frame as out of date unless it is for these points and these controls' values. */
  showWhetherCurrent(points, valueOf) {
    const { points: solved, controls } = this.frame;
    const current =
      solved.length === points.length &&
      points.every((point, i) => samePoint(point, solved[i])) &&
      Object.entries(controls).every(([name, value]) => valueOf(name) === value);
    this.root.setAttribute("aria-busy", !current);
  }

  showPoints(points, focused) {
    const marks = this.marksOf(points);
    const crowd = clamp(Math.sqrt(60 / points.length), 0.35, 1);
    const shapes = [], lines = [];
    points.forEach((point, i) => {
      const { role = "inactive", alpha = 0, slack } = marks[i] ?? {};
      const radius = Math.sqrt(crowd * (20 + (45 * alpha) / this.largest));
      shapes.push(marker(point[2], role, this.place(point), radius));
      if (slack) lines.push(segment("svm-slack", this.place(point), inPanel(PLANE, slack)));
    });
    this.points.replaceChildren(...shapes);
    this.slack.replaceChildren(...lines);
    this.slack.style.setProperty("--slack-width", lines.length < 60 ? 1.5 : 0.5);
    this.showFocus(points[focused], marks[focused]);
  }

  /** Ring one point in both panels, and give its numbers. */
  showFocus(point, mark) {
    const ring = ([cx, cy]) => svg("circle", { class: "svm-ring", cx, cy, r: REACH });
    const parts = this.star ? [this.star] : [];
    if (point) parts.push(ring(this.place(point)));
    if (point && mark) {
      parts.push(
        ring(this.step(mark)),
        words(`α = ${digits(mark.alpha)}`, inPanel(STAIRS, [0.98, 0.85]), "svm-end"),
        words(`y·f = ${digits(mark.margin)}`, inPanel(STAIRS, [0.98, 0.78]), "svm-end"),
      );
    }
    this.focus.replaceChildren(...parts);
  }
}

/**
 * Makes the pointer and the buttons edit the points.
 *
 * An edit is [index, how many points to remove there, ...the points to put there], as for
 * Array.splice. The model's history holds the edits that undo the user's.
 */
function render({ model, el }) {
  const setting = model.get("setting");
  const drawing = new Drawing(el, setting);
  const { picture } = drawing;
  const points = () => model.get("points");
  const history = () => model.get("history");
  let focused = -1; // the index of the point that is under the pointer, or held by it
  let drag = null; // while one is held: the pointer, and the edit that undoes its move

  function showPoints() {
    drawing.showPoints(points(), focused);
    drawing.showWhetherCurrent(points(), (name) => model.get(name));
    drawing.undo.disabled = !history().length;
    drawing.clear.disabled = !points().length;
  }

  function showFrame() {
    drawing.showFrame(model.get("frame"));
    showPoints();
  }

  function change(edit, undoing) {
    if (undoing) model.set("history", [...history(), undoing].slice(-UNDO_STEPS));
    const next = [...points()];
    next.splice(...edit);
    model.set("points", next);
    model.save_changes();
    showPoints();
  }

  function under(event) {
    const [x, y] = drawing.pointer(event);
    const distances = points().map((point) => {
      const [px, py] = drawing.place(point);
      return Math.hypot(px - x, py - y);
    });
    const least = Math.min(...distances);
    return least <= REACH ? distances.indexOf(least) : -1;
  }

  function focusOn(index) {
    if (index === focused) return;
    focused = index;
    showPoints();
  }

  // No key and no press is cancelled, so the notebook keeps its focus and its shortcuts.
  picture.addEventListener("pointerdown", (event) => {
    if (drag || event.button === 1) return;
    const before = points(), tool = TOOLS[model.get("tool")], index = under(event);
    if (event.button === 2 || event.ctrlKey || !tool) {
      focused = -1;
      if (index >= 0) change([index, 1], [index, 0, before[index]]);
      return;
    }
    if (index >= 0) {
      drag = { id: event.pointerId, undoing: [index, 1, before[index]] };
      focusOn(index);
    } else if (event.target !== drawing.plane) {
      return;
    } else if (before.length >= setting.most) {
      drawing.notes.textContent = `${setting.most} points is the limit. Delete one.`;
      return;
    } else {
      drag = { id: event.pointerId, undoing: null }; // adding and placing are one step to undo
      focused = before.length;
      change([focused, 0, [...drawing.coordinates(event), tool]], [focused, 1]);
    }
    picture.setPointerCapture(event.pointerId); // so that a release anywhere ends the drag
  });

  picture.addEventListener("pointermove", (event) => {
    if (!event.buttons) drag = null;
    if (!drag) return focusOn(under(event));
    if (event.pointerId !== drag.id) return;
    change([focused, 1, [...drawing.coordinates(event), points()[focused][2]]], drag.undoing);
    drag.undoing = null;
  });

  picture.addEventListener("lostpointercapture", () => (drag = null));
  picture.addEventListener("pointerleave", () => drag || focusOn(-1));
  picture.addEventListener("contextmenu", (event) => {
    event.preventDefault();
    event.stopPropagation();
  });
  drawing.undo.addEventListener("click", () => {
    const edit = history().at(-1);
    model.set("history", history().slice(0, -1));
    change(edit);
  });
  drawing.clear.addEventListener("click", () => change([0, points().length], [0, 0, ...points()]));

  // The controls change the problem, and another view of the same explorer may edit the points.
  const follow = () => drag || showPoints();
  const followed = ["points", "history", ...Object.keys(model.get("frame").controls)];
  for (const name of followed) model.on(`change:${name}`, follow);
  model.on("change:frame", showFrame);
  showFrame();
  return () => {
    for (const name of followed) model.off(`change:${name}`, follow);
    model.off("change:frame", showFrame);
  };
}

export default { render };
