"""Elementary functions on vectors, right to a few ulp over their whole range.

The ones that models call most are written out with no branches or tables. The others, and
sines of huge arguments, call the C library for each lane.
"""

import math
from fractions import Fraction
from functools import partial
from operator import methodcaller

from attrs import frozen

from nested.engine.codegen.vectors.series import coefficients, horner
from nested.engine.codegen.vectors.values import F32, F64, Int, Mask, Real, call_function, vector

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680009493")
HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472296153")
HEADROOM = 16  # expm1 is worked out 2**16 times too small, for results that outlast its overflow
REDUCIBLE = 1e6  # up to here a multiple of pi/2 has 20 bits, so its products below are exact


@frozen
class _Format:
    mantissa: int
    bias: int

    @property
    def epsilon(self) -> float:
        return 2.0**-self.mantissa

    @property
    def rounder(self) -> float:
        """Adding this rounds a number to a whole one, which is left in the low bits."""
        return 1.5 / self.epsilon

    @property
    def overflow(self) -> float:
        return (self.bias + 1) * math.log(2)

    @property
    def negligible(self) -> float:
        """The x below which exp(x) is lost beside 1."""
        return -(self.mantissa + 4) * math.log(2)


_FORMATS = {F64: _Format(52, 1023), F32: _Format(23, 127)}


def _pieces(value: Fraction, bits: int, count: int) -> list[float]:
    """Split a number so that all pieces but the last are short enough to multiply exactly."""
    pieces = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(value)[1] - bits)
        pieces.append(float(round(value / unit) * unit))
        value -= Fraction(pieces[-1])
    return [*pieces, float(value)]


def _reduce(x: Real, offset: int) -> tuple[Real, Int]:
    """``p`` and ``k + offset``, in the low bits, where ``exp(x) = 2**k * (1 + p)``."""
    form = _FORMATS[x.element]
    rounded = x.fma(math.log2(math.e), form.rounder + offset)
    k, r = rounded - (form.rounder + offset), x
    for piece in _pieces(LN2, form.mantissa - 11, 2):
        r = k.fma(-piece, r)
    terms = coefficients("(exp(x) - 1 - x) / x**2", 0.347, form.epsilon * 1.5)
    square = r * r  # even and odd terms make two short chains that run side by side
    tail = horner(square, terms[1::2]).fma(r, horner(square, terms[::2]))
    return tail.fma(square, r), rounded.bits()


def exp(x: Real) -> Real:
    """The power of two is applied in two halves, so it can overflow and fade out gradually."""
    form = _FORMATS[x.element]
    p, biased = _reduce(x.clamp(form.negligible - form.overflow, form.overflow + 1), 2 * form.bias)
    half = biased >> 1
    first, second = ((part << form.mantissa).as_real_bits() for part in (half, biased - half))
    return p.fma(first, first) * second


def _expm1(x: Real, high: float, shrink: int) -> Real:
    """``expm1(min(x, high)) / 2**shrink``."""
    form = _FORMATS[x.element]
    p, biased = _reduce(x.clamp(form.negligible, high), form.bias - shrink)
    power = (biased << form.mantissa).as_real_bits()
    return p.fma(power, power - 2.0**-shrink)


def _shrunk_expm1(x: Real) -> Real:
    return _expm1(x, _FORMATS[x.element].overflow + HEADROOM / 2, HEADROOM)


def _unless_tiny(x: Real, limit: Real | float, value: Real) -> Real:
    return (abs(x) < _FORMATS[x.element].epsilon / 4).select(x.like(limit), value)


def _exprel_sides(x: Real) -> tuple[Real, Real]:
    high = _FORMATS[x.element].overflow + HEADROOM / 2
    return _shrunk_expm1(x), (x > high).select(x.like(high), x) * 2.0**-HEADROOM


def exprel(x: Real) -> Real:
    top, bottom = _exprel_sides(x)
    return _unless_tiny(x, 1.0, top / bottom)


def inverse_exprel(x: Real) -> Real:
    bottom, top = _exprel_sides(x)
    return _unless_tiny(x, 1.0, top / bottom)


def inverse_exprel_given(x: Real, exponential: Real) -> Real:
    """``x / (exp(x) - 1)`` where ``exp(x)`` is at hand. Near 0 it cancels, and a series serves."""
    square = x * x
    terms = coefficients("(x / expm1(x) - 1 + x/2) / x**2", 1.0, _FORMATS[x.element].epsilon / 2)
    near = horner(square, terms[::2]).fma(square, x.fma(-0.5, 1.0))
    return (square < 1).select(near, x / (exponential - 1))


def expm1(x: Real) -> Real:
    return _unless_tiny(x, x, _shrunk_expm1(x) * 2.0**HEADROOM)


def sigmoid(x: Real) -> Real:
    small = exp(-abs(x))
    return (x < 0).select(small, 1.0) / (small + 1)


def tanh(x: Real) -> Real:
    grown = _expm1(x + x, -_FORMATS[x.element].negligible, 0)
    return grown / (grown + 2)


def sinh(x: Real) -> Real:
    grown = _shrunk_expm1(abs(x))
    size = grown.fma(2.0 ** (HEADROOM - 1), 0.5 * grown / (grown + 2.0**-HEADROOM))
    return _unless_tiny(x, x, size.intrinsic("copysign", x))


def cosh(x: Real) -> Real:
    grown = _shrunk_expm1(abs(x)) + 2.0**-HEADROOM
    return grown.fma(2.0 ** (HEADROOM - 1), 2.0 ** -(HEADROOM + 1) / grown)


def log_of_normal(x: Real, tolerance: float, exponent: Real | float = 0.0) -> Real:
    """``log(x * 2**exponent)``, for a positive float64 that is not subnormal.

    With ``x = 2**e * m`` and m near 1, ``log(m) = 2 atanh((m - 1) / (m + 1))``.
    """
    root_half = 0x3FE6A09E667F3BCD
    bits = x.bits() + (0x3FF0000000000000 - root_half)
    e = ((bits >> 52) - 1023).to_real() + exponent
    f = ((bits & (2**52 - 1)) + root_half).as_real_bits() - 1
    s = f / (f + 2)
    square = s * s
    tail = horner(square, coefficients("(atanh(x) - x) / x**3", 0.172, tolerance * 30)[::2])
    high, low = _pieces(LN2, 41, 2)
    return e.fma(high, f + e.fma(low, s * (square + square).fma(tail, -f)))


def log(x: Real) -> Real:
    wide = x.to(F64)
    subnormal = wide < 2.0**-1022
    value = log_of_normal(
        subnormal.select(wide * 2.0**54, wide),
        _FORMATS[x.element].epsilon / 8,
        subnormal.select(wide.like(-54.0), 0.0),
    )
    value = (wide > 0).select(value, wide.equals(0).select(wide.like(-math.inf), math.nan))
    return wide.equals(math.inf).select(wide, value).to(x.element)


def small_sine_cosine(r: Real, radius: float, tolerance: float) -> tuple[Real, Real]:
    square = r * r
    odd, even = (
        horner(square, coefficients(function, radius, tolerance)[::2])
        for function in ("(sin(x) - x) / x**3", "(cos(x) - 1) / x**2")
    )
    return (r * square).fma(odd, r), square.fma(even, 1.0)


def _circular(name: str, x: Real) -> Real:
    """``sin``, ``cos`` or ``tan``, from the nearest multiple of pi/2 and what is left over."""
    wide, rounder = x.to(F64), _FORMATS[F64].rounder
    rounded = wide.fma(2 / math.pi, rounder)
    k, r = rounded - rounder, wide
    for piece in _pieces(HALF_PI, 33, 4):
        r = k.fma(-piece, r)
    sine, cosine = small_sine_cosine(r, 0.786, _FORMATS[x.element].epsilon / 4)
    quadrant = rounded.bits() + int(name == "cos")
    even = (quadrant & 1).equals(0)
    value = even.select(sine, cosine)
    if name == "tan":
        value = value / even.select(cosine, -sine)
    else:
        value = (value.bits() ^ (quadrant >> 1 << 63)).as_real_bits()
    builder, huge = x.builder, abs(wide) > REDUCIBLE
    ordinary = builder.block
    with builder.if_then(huge.any().raw, likely=False):
        mended, rare = huge.select(library(name, wide), value), builder.block
    result = builder.phi(value.raw.type)
    result.add_incoming(value.raw, ordinary)
    result.add_incoming(mended.raw, rare)
    return value.wrap(result).to(x.element)


sin, cos, tan = (partial(_circular, name) for name in ("sin", "cos", "tan"))
fabs, sqrt, floor, ceil = (methodcaller("intrinsic", n) for n in ("fabs", "sqrt", "floor", "ceil"))
fma = Real.fma


def sign(x: Real) -> Real:
    return (x > 0).select(x.like(1.0), (x < 0).select(x.like(-1.0), x))


def minimum(a: Real, b: Real) -> Real:
    return ((a < b) | a.differs(a)).select(a, b)


def maximum(a: Real, b: Real) -> Real:
    return ((a > b) | a.differs(a)).select(a, b)


def where(test: Real, yes: Real, no: Real) -> Real:
    return test.differs(0).select(yes, no)


def both(a: Real, b: Real) -> Mask:
    return a.differs(0) & b.differs(0)


def either(a: Real, b: Real) -> Mask:
    return a.differs(0) | b.differs(0)


def library(name: str, *args: Real) -> Real:
    """The C library's function, one lane at a time."""
    first, wide = args[0], [arg.to(F64) for arg in args]
    lanes = [
        first.wrap(call_function(first.builder, name, F64, [arg.lane(at).raw for arg in wide]))
        for at in range(first.lanes)
    ]
    return vector(lanes).to(first.element)
