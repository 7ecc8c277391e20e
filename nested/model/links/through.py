"""Expand each link that has an equation into stateless parts and linear links.

If the equation is ``w`` times a sum of products, one part works out each source's factors, a link
for each term sums them, and another part combines each target's sums. If not, one part has a copy
for each edge.
"""

import math
from typing import Any

import numpy as np
from attrs import evolve

from nested._util.arrays import Array, joined
from nested._util.errors import NestedError, suggestion
from nested._util.memory import require_memory
from nested.equations.expression import ONE, Expr, leaf, number, rewrite
from nested.equations.parse import parse_expression
from nested.equations.separation import coefficient, separated, sum_of_products
from nested.model.edit.editing import unused
from nested.model.flatten import owners
from nested.model.layout import Assembly, Copies, Layout
from nested.model.links.link import Link
from nested.model.links.parts import FACTOR, POST, PRE, SUM, TERM, TOTAL, UNITY, WEIGHT, link_unit
from nested.model.links.wires import BYTES_PER_EDGE, Wire, wires
from nested.model.paths.grammar import Paths, path_list
from nested.model.paths.kinds import OBSERVER, VARIABLE, kinds
from nested.model.paths.naming import path_of, paths_of
from nested.model.paths.select import select
from nested.model.validate import validated

_PRE, _WEIGHT = leaf("name", PRE), leaf("name", WEIGHT)


def expanded(assembly: Assembly) -> Assembly:
    """The same model with linear links alone. The new parts come last, and hold no values."""
    if not any(isinstance(link.through, str) for link in assembly.links):
        return assembly
    parts, links = dict(assembly.parts), list[Link]()
    for wire in wires(assembly):
        if wire.link and isinstance(wire.link.through, str):
            if (kinds(assembly)[wire.sources] & OBSERVER).any():
                validated(assembly)  # so that feeding from an observer is refused by its own name
            links += _Expansion(assembly, wire, wire.link, parts).links()
        elif wire.link:
            links.append(wire.link)
    return evolve(assembly, parts=parts, links=tuple(links))


class _Expansion:
    """Of one link. It adds its parts to ``parts``."""

    def __init__(
        self, assembly: Assembly, wire: Wire, link: Link, parts: dict[str, Layout]
    ) -> None:
        self.assembly, self.wire, self.link, self.parts = assembly, wire, link, parts
        self.title = f"{link} through {link.through!r:.200}"
        self.where = f"Link {self.title}"
        self.read: dict[str, Paths] = {}  # the paths behind each input for a post.NAME
        [self.tree] = rewrite([parse_expression(str(link.through), self.where)], self._bound)
        self.observing = kinds(assembly)[wire.targets] & OBSERVER > 0

    def links(self) -> list[Link]:
        per_weight = coefficient(self.tree, _WEIGHT)
        if per_weight is _PRE:
            return [self.link.sharing(through=None)]
        if per_weight and (terms := separated(per_weight, _PRE)):
            return self._by_term(terms)
        return self._by_edge(per_weight)

    def _by_term(self, terms: list[tuple[Expr, Expr]]) -> list[Link]:
        link, numbers = self.link, range(1, len(terms) + 1)
        factors = {f"{FACTOR}{at}": term[0] for at, term in zip(numbers, terms, strict=True)}
        sums = {f"{SUM}{at}": term[1] for at, term in zip(numbers, terms, strict=True)}
        total = sum_of_products((factor, leaf("name", name)) for name, factor in sums.items())
        observing = (kinds(self.assembly)[self.wire.sources] & OBSERVER > 0) | self.observing.all()
        pre = self._add("pre", factors, [PRE], observing)
        post = self._add("post", {TOTAL: total}, [*sums, *self.read], self.observing)
        return [
            Link(link.source, f"{pre}.{PRE}", pairwise=True),
            *(Link(paths, f"{post}.{name}", pairwise=True) for name, paths in self.read.items()),
            *(
                link.sharing(source=f"{pre}.{a}", target=f"{post}.{b}", through=None, labels=())
                for a, b in zip(factors, sums, strict=True)
            ),
            Link(f"{post}.{TOTAL}", link.target, pairwise=True),
        ]

    def _by_edge(self, per_weight: Expr | None) -> list[Link]:
        link, (targets, sources) = self.link, self.wire.shape
        require_memory(
            BYTES_PER_EDGE * (4 + len(self.read)) * self.wire.count,
            f"{self.where}, with a unit for each of {self.wire.count:,} edges,",
            "Thin its matrix, or write it as w times a sum of products of one end and the other.",
        )
        edges = evolve(self.wire, sources=np.arange(sources), targets=np.arange(targets)).edges()
        edges = edges[edges.weight != 0]
        # A repeat cannot be empty, so with no edges it has one copy that nothing reads.
        observing = self.observing[edges.target] if len(edges) else self.observing[:1]
        if per_weight:
            part = self._add("edges", {TERM: per_weight}, [PRE, *self.read], observing)
        else:
            definitions = {TERM: self.tree, UNITY: ONE}
            part = self._add("edges", definitions, [PRE, WEIGHT, *self.read], observing)

        def gather(paths: Paths, name: str, ends: Array, count: int, delay: Any = 0.0) -> Link:
            weight, pairwise = _picking(1.0, ends, count), _in_order(ends, count)
            delay = delay if isinstance(delay, float) else _picking(edges.delay, ends, count)
            return Link(paths, f"{part}.{name}", weight, delay, pairwise=pairwise)

        links = [gather(link.source, PRE, edges.source, sources, link.delay)]
        links += [gather(paths, name, edges.target, targets) for name, paths in self.read.items()]
        naming: dict[str, Any] = {"name": link.name, "gain": link.gain}
        if not per_weight:
            ends, weight = (f"{part}.{UNITY}", f"{part}.{WEIGHT}"), edges.weight if edges else 0.0
            links.append(Link(*ends, weight, pairwise=True, **naming))
        weight = _picking(
            edges.weight if per_weight else np.ones(len(edges)), edges.target, targets
        )
        pairwise, naming = _in_order(edges.target, targets), naming if per_weight else {}
        return [*links, Link(f"{part}.{TERM}", link.target, weight.T, pairwise=pairwise, **naming)]

    def _add(self, end: str, trees: dict[str, Expr], inputs: list[str], observing: Array) -> str:
        """Add a repeat, with a copy for each entry of ``observing``, and give its name."""
        names = (link.name or "" for link in self.assembly.links)
        name = unused(
            f"{self.link.name or 'link'}_{end}", {*self.parts, *self.assembly.slots, *names}
        )
        unit = link_unit(self.title, trees, inputs)
        flags, which = np.unique(observing, return_inverse=True)
        variants = tuple(evolve(unit, observer=flag) for flag in flags.tolist())
        self.parts[name] = validated(Copies(variants, which.astype(np.int32)))
        return name

    def _bound(self, node: Expr) -> Expr:
        if node.op == "lag":
            raise NestedError(
                f"{self.where}: {node.value[0]}[...] is a lag. Give the link a delay."
            )
        if node.op != "name" or node in (_PRE, _WEIGHT):
            return node
        if node.value == "pi":
            return number(math.pi)
        if not node.value.startswith("post."):
            raise NestedError(
                f"{self.where}: unknown name {node.value!r}. Use w, pre, t, numbers, and post.NAME "
                "for a variable of the target's unit."
            )
        name = node.value.removeprefix("post.")
        self.read[POST + name] = self._paths_beside_targets(name)
        return leaf("name", POST + name)

    def _paths_beside_targets(self, name: str) -> Paths:
        """To the variable of this name in the particle that owns each target."""
        targets, wanted = self.wire.targets, np.zeros_like(self.wire.targets)
        for part, owned, bases in owners(self.assembly, targets):
            self._require_variable(part, name, int(targets[owned.argmax()]))
            wanted[owned] = bases + part.slots[name]
        # Paths like the user's own stay short, and follow a part that is replaced.
        inputs = path_list(self.link.target, "A path")
        paths = tuple(path[: path.rfind(".") + 1] + name for path in inputs)
        if np.array_equal(joined(select(self.assembly, path).names for path in paths), wanted):
            return paths[0] if len(paths) == 1 else paths
        return paths_of(self.assembly, wanted)

    def _require_variable(self, owner: Layout, name: str, target: int) -> None:
        variables = [own for own, at in owner.slots.items() if kinds(owner)[at] & VARIABLE]
        if name in variables:
            return
        whose = f"the particle that owns {path_of(self.assembly, target)!r}"
        if name in owner.slots:
            raise NestedError(
                f"{self.where}: {name!r} is a parameter of {whose}, and a link reads only "
                f"variables. Write its number, or define a quantity there, as in {name}_ = {name}."
            )
        raise NestedError(
            f"{self.where}: {whose} has no variable {name!r}; {suggestion(name, variables)}"
        )


def _in_order(ends: Array, count: int) -> bool:
    """Whether edge i has end i, so that a pairwise link will do."""
    return len(ends) == count and np.array_equal(ends, np.arange(count))


def _picking(values: Any, ends: Array, count: int) -> Any:
    """A matrix ``[edge, end]`` with a value at each edge's own end, or if pairwise the values."""
    if _in_order(ends, count):
        return values
    import scipy.sparse

    entries = np.broadcast_to(values, len(ends)), (np.arange(len(ends)), ends)
    return scipy.sparse.csr_array(entries, (max(len(ends), 1), count))
