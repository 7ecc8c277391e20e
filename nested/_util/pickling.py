"""Let results that hold functions, such as a run with a lambda as its stimulus, be pickled."""

from typing import Any

from attrs import astuple


def reduce_with_functions(instance: Any) -> tuple[Any, ...]:
    """A ``__reduce__`` for an attrs class. Plain pickle takes only functions that it can import."""
    import cloudpickle

    return _rebuilt, (type(instance), cloudpickle.dumps(astuple(instance, recurse=False)))


def _rebuilt(kind: type, fields: bytes) -> Any:
    import cloudpickle

    return kind(*cloudpickle.loads(fields))
