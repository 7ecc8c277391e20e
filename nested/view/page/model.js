// The model: its tree of places, and searches through its wiring.

const data = JSON.parse(document.getElementById("data").textContent);
const ARRAY_TYPES = { f8: Float64Array, i4: Int32Array, u1: Uint8Array };
const INLINE_COPIES = 8;

async function unpacked([kind, text]) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ARRAY_TYPES[kind](await new Response(stream).arrayBuffer());
}

const arrays = {};
for (const [name, packed] of Object.entries(data.arrays)) arrays[name] = await unpacked(packed);

function firstAtLeast(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

const joined = (outer, inner) => (outer && !inner.startsWith("[") ? `${outer}.${inner}` : outer + inner);

// A particle or, with no layout, a state. It covers the addresses from start to stop.
class Place {
  constructor(layout, start, name, parent) {
    Object.assign(this, { layout, start, name, parent });
    this.stop = start + (layout ? layout.size : 1);
    this.path = parent ? joined(parent.path, name) : "";
  }

  holds(address) {
    return this.start <= address && address < this.stop;
  }

  get parts() {
    const { layout } = this;
    if (this.known || !layout) return this.known ?? [];
    this.known = layout.slots.slice(0, layout.kinds[0]).map((name, at) => new Place(null, this.start + at, name, this));
    for (let at = 0, start = this.start + layout.slots.length; at < layout.count; at++) {
      const part = data.layouts[layout.parts[at % layout.parts.length]];
      if (part.size) this.known.push(new Place(part, start, layout.names?.[at] ?? `[${at}]`, this));
      start += part.size;
    }
    return this.known;
  }

  // A repeat is folded into one box, unless it is short or stands alone.
  get isOpen() {
    const { layout, parent } = this;
    return Boolean(layout?.repeat && !layout.scale && parent && !parent.layout.repeat) && (layout.count <= INLINE_COPIES || parent.parts.length === 1);
  }

  get shown() {
    return this.parts.flatMap((part) => (part.isOpen ? part.parts : [part]));
  }

  get view() {
    return this.parent?.isOpen ? this.parent.parent : this.parent;
  }

  get label() {
    return this.parent?.isOpen ? this.parent.name + this.name : this.name;
  }

  get states() {
    const found = [];
    for (let at = this.start; at < this.stop; at++) if (arrays.isNode[at]) found.push(at);
    return found;
  }

  // The name of the variable at an address inside, without its particle's path.
  nameAt(address) {
    const own = address - this.start;
    if (!this.layout) return this.name;
    if (own < this.layout.slots.length) return this.layout.slots[own];
    this.starts ??= this.parts.map((part) => part.start);
    return this.parts[firstAtLeast(this.starts, address + 1) - 1].nameAt(address);
  }
}

const root = new Place(data.layouts[0], 0, data.layouts[0].scale ?? "model", null);

function reversed({ starts, neighbours }) {
  const ends = new Int32Array(starts.length + 1);
  for (const target of neighbours) ends[target + 2]++;
  for (let at = 2; at < ends.length; at++) ends[at] += ends[at - 1];
  const sources = new Int32Array(neighbours.length);
  for (let source = 0; source + 1 < starts.length; source++) {
    for (let at = starts[source]; at < starts[source + 1]; at++) sources[ends[neighbours[at] + 1]++] = source;
  }
  return { starts: ends, neighbours: sources };
}

const CHILDREN = { starts: arrays.starts, neighbours: arrays.children };
const PARENTS = reversed(CHILDREN);

// The states next to some others, looking through whatever has no state.
function reach(states, { starts, neighbours }) {
  const [seen, pending, found] = [new Set(), [...states], []];
  while (pending.length) {
    const from = pending.pop();
    for (const next of neighbours.subarray(starts[from], starts[from + 1])) {
      if (!seen.has(next)) (arrays.isNode[next] ? found : pending).push(next);
      seen.add(next);
    }
  }
  return found;
}

// Each state's role, as nested.partition gives it at the scale of the chosen place.
function rolesAround(chosen, beside) {
  const scale = data.scales[chosen.layout?.scale];
  const starts = scale?.includes(chosen.start) ? scale : beside.map((place) => place.start);
  const roles = new Map();

  function give(states, role) {
    const taken = [];
    for (const state of states) {
      if (roles.has(state)) continue;
      const at = firstAtLeast(starts, state + 1) - 1;
      const [start, stop] = starts === scale ? [starts[at], starts[at + 1] ?? root.stop] : beside[at]?.holds(state) ? [starts[at], beside[at].stop] : [state, state + 1];
      for (let own = start; own < stop; own++) {
        if (!arrays.isNode[own] || roles.has(own)) continue;
        roles.set(own, role);
        taken.push(own);
      }
    }
    return taken;
  }

  const internal = chosen.states;
  for (const state of internal) roles.set(state, "internal");
  const active = give(reach(internal, CHILDREN), "active");
  give(reach(internal.concat(active), PARENTS), "sensory");
  return roles;
}

const faults = Array.from({ length: arrays.broken.length / 2 }, (_, at) => arrays.broken.subarray(2 * at, 2 * at + 2));
