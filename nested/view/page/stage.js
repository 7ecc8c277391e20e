// The boxes of one view, and the edges between them.

const SHAPES = { internal: "\u25cf", active: "\u25b2", sensory: "\u25a0", external: "\u25c6" };
const MOST_IN_RING = 14;
const PAGE = 1200;
const stage = document.getElementById("stage");

// Text from the model enters the page as text nodes only.
function element(tag, attributes = {}, ...children) {
  const drawn = ["svg", "path", "text", "marker"].includes(tag);
  const made = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// The pointer must rest, so that crossing other boxes on the way to the panel selects none.
let resting;
function once(action) {
  clearTimeout(resting);
  resting = setTimeout(action, 90);
}

function titleOf(place, inRing) {
  if (place.layout?.repeat && !place.layout.scale) return `${place.label} \u00d7${place.layout.count.toLocaleString("en")}`;
  return inRing || !place.parent.layout.repeat ? place.label : place.name.slice(1, -1);
}

function kindOf({ layout }) {
  if (!layout) return "state";
  if (layout.repeat && !layout.scale) return `${layout.count.toLocaleString("en")} \u00d7 ${kindOf({ layout: data.layouts[layout.parts[0]] })}`;
  return layout.observer ? "observer" : (layout.scale ?? (layout.count ? "composite" : "unit"));
}

class Stage {
  // A long repeat is shown a page at a time, about the place that is wanted.
  constructor(view, wanted, { select, enter, turn }) {
    clearTimeout(resting);
    this.all = view.shown;
    const first = Math.max(0, this.all.indexOf(wanted) - (this.all.indexOf(wanted) % PAGE));
    this.places = this.all.slice(first, first + PAGE);
    this.starts = this.places.map((place) => place.start);
    this.inRing = this.places.length <= MOST_IN_RING;
    this.boxes = this.places.map((place) =>
      element(
        "button",
        { class: "node", "data-path": place.path, title: place.path, tabindex: -1, click: () => enter(place), mousemove: () => once(() => select(place)), mouseleave: () => once(() => {}), focus: () => select(place) },
        element("b", {}, titleOf(place, this.inRing)),
        element("small", {}, kindOf(place)),
      ),
    );
    this.places.forEach((place, at) => {
      this.boxes[at].classList.toggle("folded", Boolean(place.layout?.repeat));
      this.boxes[at].classList.toggle("inert", !place.states.length);
    });
    this.forbidden = new Set();
    for (const ends of faults) {
      const [from, to] = Array.from(ends, (address) => this.holding(address));
      for (const at of [from, to]) this.boxes[at]?.classList.add("faulty");
      this.forbidden.add(`${from} ${to}`);
    }
    const turns = [[first - PAGE, "Earlier"], [first + PAGE, "Later"]].filter(([at]) => this.all[at]);
    stage.className = this.inRing ? "ring" : "grid";
    stage.replaceChildren(...this.boxes, ...turns.map(([at, word]) => element("button", { class: "node", click: () => turn(this.all[at]) }, `${word}\u2026`)));
    this.arrange();
  }

  holding(address) {
    const at = firstAtLeast(this.starts, address + 1) - 1;
    return this.places[at]?.holds(address) ? at : -1;
  }

  arrange() {
    const [width, height, count] = [stage.clientWidth, stage.clientHeight, this.places.length];
    const longest = Math.max(...this.boxes.map((box) => box.firstChild.textContent.length));
    const cell = this.inRing ? Math.min(190, width / Math.max(3.2, count / 2.2)) : Math.min(230, Math.max(84, 9 * longest + 16));
    stage.style.setProperty("--cell", `${cell}px`);
    this.edges = [];
    if (!this.inRing) return;
    const centres = this.boxes.map((box, at) => {
      const angle = (2 * Math.PI * at) / count - Math.PI / (count === 2 ? 1 : 2);
      const [across, down] = count === 1 ? [0, 0] : [Math.min(340, (width - cell) / 2 - 16), Math.min(260, height / 2 - 44)];
      const [x, y] = [width / 2 + across * Math.cos(angle), height / 2 + down * Math.sin(angle)];
      Object.assign(box.style, { left: `${x}px`, top: `${y}px` });
      return { x, y, halfWidth: box.offsetWidth / 2 + 5, halfHeight: box.offsetHeight / 2 + 5 };
    });
    const pairs = new Set(this.forbidden);
    this.places.forEach((place, from) => reach(place.states, CHILDREN).forEach((state) => pairs.add(`${from} ${this.holding(state)}`)));
    for (const pair of pairs) {
      const [from, to] = pair.split(" ").map(Number);
      if (from < 0 || to < 0 || from === to) continue;
      const line = element("path", { class: `edge${this.forbidden.has(pair) ? " forbidden" : ""}`, d: arc(centres[from], centres[to]) });
      this.edges.push({ from, to, line });
    }
    const tip = { id: "tip", viewBox: "0 0 10 10", refX: 9, refY: 5, markerWidth: 11, markerHeight: 11, markerUnits: "userSpaceOnUse", orient: "auto" };
    stage.querySelector("svg")?.remove();
    stage.prepend(element("svg", { "aria-hidden": true }, element("marker", tip, element("path", { d: "M0 1L10 5L0 9z", fill: "context-stroke" })), ...this.edges.map(({ line }) => line)));
  }

  // A box whose states have several roles shows the one nearest the inside.
  colour(chosen) {
    const roles = chosen?.states.length ? rolesAround(chosen, this.all) : null;
    const focal = Math.max(0, this.places.indexOf(chosen));
    this.places.forEach((place, at) => {
      const found = new Set(roles ? place.states.map((state) => roles.get(state) ?? "external") : []);
      const role = Object.keys(SHAPES).find((name) => found.has(name));
      this.boxes[at].dataset.role = role ?? "";
      this.boxes[at].tabIndex = at === focal ? 0 : -1;
      this.boxes[at].lastChild.textContent = role ? `${SHAPES[role]} ${role}` : kindOf(place);
    });
    for (const { from, to, line } of this.edges) line.classList.toggle("near", [from, to].includes(this.places.indexOf(chosen)));
  }

  focus(place) {
    this.boxes[this.places.indexOf(place)]?.focus();
  }

  neighbour(place, key) {
    const row = this.inRing ? 1 : this.boxes.filter((box) => box.offsetTop === this.boxes[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row }[key];
    const at = this.places.indexOf(place);
    return this.places.at(at < 0 ? 0 : (at + step) % this.places.length);
  }
}

// Bent a little, so that the edges of a pair lie apart, and cut off at the two boxes.
function arc(from, to) {
  const bend = { x: (from.x + to.x) / 2 + (to.y - from.y) * 0.09, y: (from.y + to.y) / 2 - (to.x - from.x) * 0.09 };
  const [start, end] = [from, to].map((box) => {
    const share = Math.min(box.halfWidth / Math.abs(bend.x - box.x), box.halfHeight / Math.abs(bend.y - box.y), 0.95);
    return `${box.x + share * (bend.x - box.x)} ${box.y + share * (bend.y - box.y)}`;
  });
  return `M${start}Q${bend.x} ${bend.y} ${end}`;
}
