// The side panel: what a place is, and what it did in the run.

const MOST_TRACES = 24;
const MOST_VALUES = 400;
const figure = (value, digits = 6) => String(Number(value.toPrecision(digits)));
const titled = (title, items) => (items.length ? [element("h3", {}, title), ...items] : []);

// The library writes the MathML, from names that are plain identifiers.
function equation(mathml) {
  return element("div", { class: "equation" }, ...new DOMParser().parseFromString(mathml, "text/html").body.childNodes);
}

function valueTable(place, first, last) {
  const rows = place.layout.slots.map((name, at) => [name, arrays.values[place.start + at]]).slice(first, last);
  const cells = rows.filter(([name]) => !name.startsWith("#")).slice(0, MOST_VALUES).flatMap(([name, value]) => [name, figure(value)]);
  return cells.length ? [element("div", { class: "values" }, ...cells.map((cell) => element("span", {}, cell)))] : [];
}

// One trace for each name: the mean of the recorded variables of that name in the place.
function traces(place) {
  if (!data.time) return [];
  const [first, last, samples] = data.time;
  const byName = new Map();
  for (let at = firstAtLeast(arrays.traced, place.start); place.holds(arrays.traced[at]); at++) {
    const name = place.nameAt(arrays.traced[at]);
    if (!byName.has(name)) byName.set(name, { sums: new Float64Array(samples), count: 0 });
    const own = byName.get(name);
    own.count++;
    arrays.levels.subarray(at * samples, (at + 1) * samples).forEach((level, now) => {
      own.sums[now] += level === 255 ? NaN : arrays.low[at] + (arrays.span[at] * level) / 254;
    });
  }
  const more = byName.size > MOST_TRACES ? [element("p", {}, `and ${byName.size - MOST_TRACES} more`)] : [];
  return [...byName].slice(0, MOST_TRACES).map(([name, { sums, count }]) => {
    const [low, high] = [Math.min, Math.max].map((pick) => pick(...sums.filter(Number.isFinite)));
    const points = Array.from(sums, (sum, now) => `${62 + (278 * now) / Math.max(1, samples - 1)},${70 - (50 * (sum - low)) / (high - low || 1)}`);
    const line = points.map((point, now) => (Number.isNaN(sums[now]) ? "" : (Number.isFinite(sums[now - 1]) ? "L" : "M") + point)).join("");
    const title = count > 1 ? `${name}, mean of ${count.toLocaleString("en")}` : name;
    const labels = [[62, 13, "start", title], [57, 25, "end", figure(high / count, 3)], [57, 72, "end", figure(low / count, 3)], [62, 85, "start", figure(first)], [201, 85, "middle", "time"], [340, 85, "end", figure(last)]];
    const texts = labels.map(([x, y, anchor, text]) => element("text", { x, y, "text-anchor": anchor }, text));
    return element("svg", { class: "trace", viewBox: "0 0 346 90", role: "img", "aria-label": title }, element("path", { d: line }), ...texts);
  }).concat(more);
}

function describe(place) {
  const owner = place.layout ? place : place.parent;
  const { layout } = owner;
  const [states, defined, inputs] = layout.kinds;
  const lines = (texts) => texts.map((text) => element("p", {}, text));
  const declared = Object.entries(layout.blanket ?? {}).filter(([, paths]) => paths.length);
  document.getElementById("details").replaceChildren(
    element("h2", {}, place.path || place.name),
    element("p", {}, place.layout ? `${kindOf(place)}, ${counted(layout.states, "state")}` : `a state of this ${kindOf(owner)}`),
    ...titled("Run", traces(place)),
    ...titled("Equations", layout.equations.map(equation)),
    ...titled("Parameters", valueTable(owner, states + defined + inputs)),
    ...titled("Initial values", valueTable(owner, 0, states)),
    ...titled("Declared blanket", lines(declared.map(([role, paths]) => `${role}: ${paths.slice(0, 12).join(", ")}${paths.length > 12 ? ", \u2026" : ""}`))),
    ...titled("Links", lines(layout.links)),
  );
  for (const line of document.querySelectorAll(".equation")) {
    line.style.fontSize = `${Math.max(10, (15 * line.clientWidth) / (line.scrollWidth + 2))}px`;
  }
}
