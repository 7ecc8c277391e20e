"""Short polynomials for the elementary functions, derived from their Taylor series."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from math import factorial

from nested.engine.codegen.vectors.values import Real

TERMS = 30


@cache
def _bernoulli(n: int) -> Fraction:
    """The coefficient of x**n in ``x / expm1(x)``."""
    return Fraction(n == 0) - sum(_bernoulli(k) / factorial(n - k + 1) for k in range(n))


# The coefficient of x**n in what is left of each function after its leading terms.
_TAYLOR: dict[str, Callable[[int], Fraction]] = {
    "(exp(x) - 1 - x) / x**2": lambda n: Fraction(1, factorial(n + 2)),
    "(sin(x) - x) / x**3": lambda n: Fraction((n % 2 - 1) * (-1) ** (n // 2), factorial(n + 3)),
    "(cos(x) - 1) / x**2": lambda n: Fraction((n % 2 - 1) * (-1) ** (n // 2), factorial(n + 2)),
    "(x / expm1(x) - 1 + x/2) / x**2": lambda n: _bernoulli(n + 2),
    "(atanh(x) - x) / x**3": lambda n: Fraction(1 - n % 2, n + 3),
}


@cache
def coefficients(function: str, radius: float, tolerance: float) -> list[float]:
    """The shortest polynomial, constant first, that is within tolerance on [-radius, radius].

    Chebyshev economisation, in exact arithmetic: subtracting a multiple of T_n removes the top
    term, and adds an error no larger than that multiple.
    """
    reach = Fraction(radius).limit_denominator(1000)
    scaled = [_TAYLOR[function](n) * reach**n for n in range(TERMS)]
    chebyshev = [[1], [0, 1]]
    while len(chebyshev) < TERMS:
        doubled, older = [0, *(2 * c for c in chebyshev[-1])], [*chebyshev[-2], 0, 0]
        chebyshev.append([a - b for a, b in zip(doubled, older, strict=True)])
    error = Fraction(0)
    for polynomial in reversed(chebyshev):
        multiple = scaled[-1] / polynomial[-1]
        if (error := error + abs(multiple)) > tolerance:
            break
        scaled = [c - multiple * t for c, t in zip(scaled[:-1], polynomial, strict=False)]
    return [float(c / reach**n) for n, c in enumerate(scaled)]


def horner(x: Real, terms: Sequence[float]) -> Real:
    total = x.like(terms[-1])
    for term in terms[-2::-1]:
        total = total.fma(x, term)
    return total
