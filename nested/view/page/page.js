// Moving about: by pointer, keyboard, search and the list of violations.

const MOST_MATCHES = 12;
const MOST_SEARCHED = 300000;
const [search, matches] = ["search", "matches"].map((id) => document.getElementById(id));
let view, boxes, chosen;

function select(place) {
  if (place === chosen) return;
  chosen = place;
  boxes.colour(place);
  describe(place ?? view);
}

function show(place, wanted = null) {
  view = place;
  boxes = new Stage(view, wanted, { select, enter: (inner) => inner.shown.length && show(inner), turn: (inner) => show(view, inner) });
  const trail = [];
  for (let outer = view; outer; outer = outer.view) {
    const [target, inner] = [outer, trail[0]?.place];
    trail.unshift({ place: outer, button: element("button", { click: () => show(target, inner) }, outer.label) });
  }
  document.getElementById("trail").replaceChildren(...trail.flatMap(({ button }, at) => (at ? ["\u203a", button] : [button])));
  chosen = undefined;
  select(wanted);
  boxes.focus(wanted);
}

// To the view in which the two ends of a violation first lie in different boxes.
function follow([source, target]) {
  let outer = root;
  for (;;) {
    const [from, to] = [source, target].map((address) => outer.shown.find((place) => place.holds(address)));
    if (!from || from !== to) return show(outer, from ?? to);
    outer = from;
  }
}

function find(words) {
  const [pending, found] = [[root], []];
  for (let at = 0; at < pending.length && at < MOST_SEARCHED && found.length < MOST_MATCHES; at++) {
    for (const place of pending[at].shown) {
      pending.push(place);
      if (words.every((word) => place.path.toLowerCase().includes(word))) found.push(place);
    }
  }
  return found.slice(0, MOST_MATCHES);
}

function closeSearch() {
  search.value = "";
  matches.replaceChildren();
}

search.addEventListener("input", () => {
  const words = search.value.toLowerCase().split(" ").filter(Boolean);
  const go = (place) => () => {
    closeSearch();
    show(place.view, place);
  };
  const buttons = words.length ? find(words).map((place) => element("button", { click: go(place) }, place.path)) : [];
  matches.replaceChildren(...(buttons.length || !words.length ? buttons : [element("p", {}, "No path matches.")]));
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (target === search || matches.contains(target)) {
    if (key === "Escape") {
      closeSearch();
      boxes.focus(chosen ?? boxes.places[0]);
    } else if (key === "Enter" && target === search) matches.querySelector("button")?.click();
    else if (key === "ArrowDown") (target === search ? matches.firstChild : target.nextSibling)?.focus();
    else if (key === "ArrowUp") (target.previousElementSibling ?? search).focus();
    else return;
  } else if (key === "/") search.focus();
  else if (["Escape", "Backspace"].includes(key) && view.view) show(view.view, view);
  else if (key.startsWith("Arrow") && !target.closest("aside")) boxes.focus(boxes.neighbour(chosen, key));
  else return;
  event.preventDefault();
});

window.addEventListener("resize", () => {
  boxes.arrange();
  boxes.colour(chosen);
});

document.getElementById("legend").append(
  ...Object.entries(SHAPES).map(([role, shape]) => element("span", { "data-role": role }, `${shape} ${role}`)),
  element("span", { style: "color: var(--forbidden)" }, "\u21e2 forbidden"),
);
document.getElementById("faults").append(
  element("h3", {}, "The whole model"),
  element("p", {}, element("b", {}, data.verdict[0]), `: ${data.verdict[1]}`),
  ...data.violations.map((text, at) => element("button", { click: () => follow(faults[at]) }, text)),
);
show(root);
