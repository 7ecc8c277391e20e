"""Users' own ``@njit`` functions, which equations call and which serve as stimuli."""

import hashlib
import inspect
import re
import sys
from annotationlib import Format
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from attrs import field, frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError

# Steps for slopes by differences, relative to the argument. Their ratio is no power of two, so
# that two of them do not share a rounding error.
STEP_RATIO = 3.3
STEPS = 1e-2 / STEP_RATIO ** np.arange(19)[::-1]
SLOPE_TOLERANCE = 1e-5
# In float32 a curve is a flight of tiny stairs, and a short step would find one of them flat.
SINGLE_PRECISION_STEPS, SINGLE_PRECISION_TOLERANCE = STEPS[-4:], 1e-3


def is_jitted(function: object) -> bool:
    """No function can be, until someone has imported Numba."""
    numba = sys.modules.get("numba")
    return bool(numba and numba.extending.is_jitted(function))


@frozen
class JittedFunction:
    """Two are equal if they have the same name and compile to the same code.

    Numba copies most arrays into that code. It is not self-contained if it only points to one.
    """

    name: str
    arity: int
    digest: str
    is_self_contained: bool
    rounds_to_single: bool
    version: str = field(eq=False, repr=False)
    dispatcher: Any = field(eq=False, repr=False)

    @staticmethod
    def of(name: str, function: Any) -> JittedFunction:
        what = f"The function {name!r}"
        if not is_jitted(function):
            raise NestedError(
                f"{what} must be compiled by Numba, got {function!r:.60}. Decorate it with "
                "@numba.njit."
            )
        parameters = inspect.signature(
            function, annotation_format=Format.STRING
        ).parameters.values()
        arity = sum(parameter.default is parameter.empty for parameter in parameters)
        if not arity:
            raise NestedError(f"{what} takes no argument. Use a parameter in its place.")
        with _explained(f"{what} must take numbers and return one number"):
            version = _overload(function, arity, what).fndesc.mangled_name
            callback = _callback(function, arity, version)
        code = callback.inspect_llvm()
        is_self_contained, rounds_to_single = "dynamic.globals" not in code, " fptrunc " in code
        return JittedFunction(
            name, arity, _digest(callback), is_self_contained, rounds_to_single, version, function
        )

    @property
    def callback(self) -> Any:
        """Another process compiles it afresh, with the values its globals have by then."""
        callback = _callback(self.dispatcher, self.arity, self.version)
        if _digest(callback) != self.digest:
            raise NestedError(
                f"The function {self.name!r} compiles to other code here than where the model was "
                "built. If a value that it reads has changed since, define the function and the "
                "model again. Its arrays must be contiguous and at most 1 MB, and both processes "
                "need the same CPU and version of Numba."
            )
        return callback

    def __call__(self, *args: Any) -> Array:
        columns, fill = np.stack(np.broadcast_arrays(1.0, *args), dtype=float), self.callback.ctypes
        fill(columns.ctypes.data_as(fill.argtypes[0]), columns[0].size)
        return np.asarray(columns[0])

    def slope(self, position: float, *args: Any) -> Array:
        """Along one argument, by central differences with Richardson's extrapolation.

        It is NaN at a corner or a jump, where no length of step gives a steady answer.
        """
        at, points = int(position), np.broadcast_arrays(*args)
        x = points[at][..., None]
        lengths = SINGLE_PRECISION_STEPS if self.rounds_to_single else STEPS
        steps = x + lengths * np.maximum(np.abs(x), 1) - x
        up, here, down = (
            self(*(p[..., None] + side * steps * (i == at) for i, p in enumerate(points)))
            for side in (1, 0, -1)
        )
        central, bend = (up - down) / (2 * steps), (up - 2 * here + down) / steps
        change = np.diff(central) / (STEP_RATIO**2 - 1)
        kink = bend[..., 1:] - STEP_RATIO * bend[..., :-1]  # a smooth bend shrinks with the step
        sizes = np.abs(up) + np.abs(down)
        single = self.rounds_to_single & (up != down).any(-1, keepdims=True)
        rounding = np.where(single, np.spacing(sizes.astype(np.float32)), np.spacing(sizes)) / steps
        slopes = central[..., :-1] - change
        errors = np.abs(change) + np.abs(kink) + rounding[..., :-1]
        # A long step may pass over a narrow feature, so it must agree with all the shorter ones.
        low = np.maximum.accumulate(slopes - 100 * errors, axis=-1)
        high = np.minimum.accumulate(slopes + 100 * errors, axis=-1)
        errors = np.where((low <= slopes) & (slopes <= high), errors, np.inf)
        best = np.take_along_axis(slopes, errors.argmin(axis=-1)[..., None], -1)[..., 0]
        size = np.nan_to_num(np.abs(central) + np.abs(bend) + np.abs(here) / (np.abs(x) + 1))
        tolerance = np.where(single[..., 0], SINGLE_PRECISION_TOLERANCE, SLOPE_TOLERANCE)
        allowed = tolerance * (np.abs(best) + size[..., -1] / 100) + 1e-300
        return np.where(errors.min(axis=-1) <= allowed, best, np.nan)


def tabulated(function: Any, times: Array, what: str) -> Array:
    """A row of values for each time, with no Python call in between."""
    with _explained(f"{what} must take a time, and return a number or an array of them"):
        compiled = _overload(function, 1, what)
        tabulate = _tabulator(
            function, compiled.signature.return_type, compiled.fndesc.mangled_name
        )
        return np.asarray(tabulate(times))


def interpreted(value: Any) -> Any:
    """A jitted function in plain Python, which checks every index. So are those that it calls."""
    if isinstance(value, ModuleType):
        return _InterpretedModule(value)
    if not is_jitted(value):
        return value

    @cache  # built when first called, since a function may call itself
    def plain() -> FunctionType:
        source = value.py_func
        names = {name: interpreted(known) for name, known in source.__globals__.items()}
        names["__builtins__"] = source.__builtins__
        cells = [CellType(interpreted(cell.cell_contents)) for cell in source.__closure__ or ()]
        return FunctionType(source.__code__, names, None, source.__defaults__, tuple(cells))

    return lambda *args, **options: plain()(*args, **options)


@frozen
class _InterpretedModule:
    _module: ModuleType

    def __getattr__(self, name: str) -> Any:
        return interpreted(getattr(self._module, name))


def _overload(function: Any, arity: int, what: str) -> Any:
    """What Numba runs for floats. Its name changes when the function is compiled again."""
    import numba

    floats = (numba.float64,) * arity
    chosen = function.typingctx.resolve_function_type(numba.typeof(function), floats, {})
    if chosen is None or chosen.args[:arity] != floats:
        raise NestedError(f"{what} has no signature for {arity} float64. Leave its signature out.")
    return function.overloads[chosen.args]


@contextmanager
def _explained(rule: str) -> Iterator[None]:
    from numba.core.errors import NumbaError

    try:
        yield
    except NumbaError as error:
        raise NestedError(f"{rule}, and Numba cannot compile it so: {error}") from error


@lru_cache(maxsize=64)
def _tabulator(function: Any, returned: Any, version: str) -> Any:
    import numba

    def of_numbers(times: Array) -> Array:
        table = np.empty((len(times), 1))
        for at in range(len(times)):
            table[at, 0] = function(times[at])
        return table

    def of_arrays(times: Array) -> Array:
        first = np.asarray(function(times[0])).ravel()
        table = np.empty((len(times), first.size))
        for at in range(len(times)):
            row = np.asarray(function(times[at])).ravel() if at else first
            if row.size != first.size:
                raise NestedError("A jitted stimulus must return as many values at every time.")
            for match in range(row.size):
                table[at, match] = row[match]
        return table

    is_number = isinstance(returned, numba.types.Number | numba.types.Boolean)
    return numba.njit(nogil=True)(of_numbers if is_number else of_arrays)


@cache  # for good, since kernels hold their addresses
def _callback(function: Any, arity: int, version: str) -> Any:
    """A C function of a table with a row for each argument, after a first row of flags.

    Each flag that is not zero is replaced by the result, or by NaN if the function raises.
    """
    import numba
    from numba.np.unsafe.ndarray import to_fixed_tuple

    def fill(pointer: Any, count: int) -> int:
        table = numba.carray(pointer, (arity + 1, count))
        for at in range(count):
            if table[0, at]:
                try:
                    table[0, at] = function(*to_fixed_tuple(table[1:, at], arity))
                except Exception:
                    table[0, at] = np.nan
        return 0

    return numba.cfunc("int64(CPointer(float64), int64)")(fill)


@cache
def _digest(callback: Any) -> str:
    """Of compiled code, which holds the values that Numba froze, without its serial numbers."""
    names: dict[str, int] = {}
    code = re.sub(r"(?m)^(;|source_filename).*| +; preds.*| at 0x\w+>", "", callback.inspect_llvm())
    generated = r"(_ZN|\.const\.|dynamic\.globals)[\w.$]*"
    code = re.sub(generated, lambda name: str(names.setdefault(name[0], len(names))), code)
    return hashlib.sha256(code.encode()).hexdigest()
