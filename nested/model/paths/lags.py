"""Names that may carry a lag, such as ``mu[t-1]``."""

import re

from nested._util.errors import NestedError

_LAGGED = re.compile(
    r"(?P<name>.+?)\s*\[\s*t\s*(?:(?P<sign>[-+])\s*(?P<size>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*)?\]",
    re.DOTALL,
)


def split_lag(text: str, whole: bool) -> tuple[str, float]:
    """A name and how far back it is read. ``whole`` refuses a lag that is not a whole number."""
    found = _LAGGED.fullmatch(text) if text.endswith("]") else None
    if not found:
        return text, 0.0
    lag = float(found["size"] or 0) * (-1 if found["sign"] == "+" else 1)
    if whole and not lag.is_integer():
        raise NestedError(f"The lag in {text!r:.200} counts steps or rows, so it must be whole.")
    return found["name"], lag
