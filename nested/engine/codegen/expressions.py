"""Print trees as Python on vectors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count

from nested.engine.plan.bodies import of_time_alone
from nested.equations.expression import Expr, walk
from nested.equations.operations import ATOM, OPERATIONS, SIGNED
from nested.equations.printing import Phrase, call_phrase, operation_phrase

LONGEST = 60  # characters, past which an expression gets a line of its own
_SCALARS = "number", "scalar", "noise_scale", "lean", "address"
_TABLES = {"scalar": "number", "address": "group.functions"}


class ExpressionPrinter:
    """Names of intermediate values run on from one call to the next."""

    def __init__(self, lanes: int, dtype: str, stem: str = "x") -> None:
        self._lanes, self._dtype = lanes, dtype
        self._names = (f"{stem}{at}" for at in count())

    def __call__(
        self, roots: Sequence[Expr], known: Mapping[Expr, str] | None = None
    ) -> tuple[list[str], list[str]]:
        """The lines that prepare the trees, and the text of each. ``known`` names some nodes."""
        known = known or {}
        nodes, lines = walk(roots, stop=known.__contains__), []
        # A lone copy waits on its slowest functions, so those start first.
        slow = {
            n: None for n in nodes if self._lanes == 1 and n.args and not OPERATIONS[n.op].cheap
        }
        nodes = walk([*slow, *roots], stop=known.__contains__)
        uses = Counter([*roots, *(arg for node in nodes if node not in known for arg in node.args)])
        wide = of_time_alone(roots) if self._dtype != "float64" else set()
        phrases: dict[Expr, Phrase] = {}

        def typed(node: Expr, dtype: str, must_be_vector: bool) -> Phrase:
            phrase, own = phrases[node], "float64" if node in wide else self._dtype
            if node.op in _SCALARS:
                if not must_be_vector:
                    return phrase
                phrase, own = (f"broadcast({phrase[0]}, {self._lanes})", ATOM), "float64"
            return phrase if own == dtype else call_phrase(f"as_{dtype}", [phrase])

        for node in nodes:
            if node in known or not node.args:
                phrases[node] = (known[node], ATOM) if node in known else _leaf(node)
                continue
            dtype = "float64" if node in wide else self._dtype
            # Plain numbers take the shape of a vector beside them, so one must be a vector.
            bare = all(arg.op in _SCALARS for arg in node.args)
            args = [typed(arg, dtype, bare and arg.op != "address") for arg in node.args]
            phrases[node] = _applied(node.op, args)
            if uses[node] > 1 or node in slow or len(phrases[node][0]) > LONGEST:
                name = next(self._names)
                lines.append(f"{name} = {phrases[node][0]}")
                phrases[node] = name, ATOM
        return lines, [typed(root, self._dtype, True)[0] for root in roots]


def _leaf(node: Expr) -> Phrase:
    if node.op == "number":
        return repr(node.value), SIGNED if node.value < 0 else ATOM
    name = _TABLES.get(node.op, node.op)
    return name if node.value is None else f"{name}[{node.value}]", ATOM


def _applied(op: str, args: list[Phrase]) -> Phrase:
    operation = OPERATIONS[op]
    if op == "apply":
        return call_phrase(op, [args[0], ("watched", ATOM), *args[1:]])
    if operation.lowering:
        return call_phrase(operation.lowering, args)
    return operation_phrase(op, args)
