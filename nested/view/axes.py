"""What all plots share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nested._util.errors import NestedError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_IN_LEGEND = 10


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    if ax is not None:
        if not hasattr(ax, "plot"):
            raise NestedError(f"ax must be one Matplotlib axes, got {type(ax).__name__}.")
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise NestedError("Plots need Matplotlib. Get it with: pip install matplotlib") from error
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def plain(name: object) -> str:
    """Matplotlib would typeset what lies between dollar signs."""
    return str(name).replace("$", r"\$")


def legend(ax: Axes, handles: Any = None, labels: Any = None, **options: Any) -> None:
    """Beside the axes, where it covers nothing."""
    if handles is None:
        handles, labels = ax.get_legend_handles_labels()
    if 0 < len(handles) <= MOST_IN_LEGEND:
        ax.legend(
            handles,
            labels,
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            frameon=False,
            fontsize="small",
            **options,
        )


def require[T](value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise NestedError(f"This plot needs a {kind.__name__}, got {type(value).__name__}.")
    return value
