"""The linear test of conditional independence on recordings."""

import math
import warnings

import numpy as np

from nested._util.arrays import Array
from nested._util.errors import NestedError, culprit
from nested.dependence.data.bands import Bands, Leverage, Null, null_of
from nested.dependence.data.intervals import interval
from nested.dependence.data.recordings import Column, Stretch, spelled
from nested.dependence.data.volatility import ar1_residuals, group_inflation
from nested.dependence.gaussian import Whitening, information_of, standardised, whiten
from nested.dependence.results import Independence

PAIR_BANDS = 32
GROUP_BANDS = 256
SHUFFLED_SUMS = 128
DRIFT_RATIO = 7
DRIFTING_TESTS = 0.1  # in a batch, a smaller share may be chance
DRIFT = (
    "Both sides drift over the recording, which can pass for dependence. Give the drift as "
    "confounds=, or leave out the start of a run."
)


def refuse_fixed(whitening: Whitening, given: int, columns: list[Column], order: Array) -> None:
    """``order`` has each test's positions in ``columns``."""
    if (place := culprit(np.argwhere(whitening.fixed[:, given:]))) is not None:
        test, at = place
        raise NestedError(
            f"{spelled(columns[order[test, given + at]])!r} cannot be tested: it is constant, or "
            "fixed by the conditioning variables and confounds. Leave it out."
        )


def gram(stretches: list[Stretch]) -> Array:
    return standardised(np.sum([one.values @ one.values.T for one in stretches], axis=0))


def residuals(
    stretches: list[Stretch], columns: list[Column] | None, given: int, first: int
) -> tuple[list[Stretch], int, int]:
    """Whitened rows, with the redundant ones left out, and how many are given and first."""
    whitening = whiten(gram(stretches)[None], given, first)
    if columns:
        refuse_fixed(whitening, given, columns, np.arange(len(columns))[None])
    lengths = np.sqrt(np.sum([(one.values**2).sum(axis=1) for one in stretches], axis=0))
    kept = whitening.weights[0].diagonal() > 0
    weights = whitening.weights[0, kept] / np.where(lengths > 0, lengths, 1)
    white = [Stretch(weights @ one.values, one.nuisance) for one in stretches]
    return white, int(kept[:given].sum()), int(kept[given : given + first].sum())


def estimate(white: list[Stretch], given: int, first: int, method: str = "linear") -> Independence:
    """From whitened residuals."""
    size = len(white[0].values) - given
    count = PAIR_BANDS if size == 2 else max(8, min(GROUP_BANDS, 2**23 // size**2) // len(white))
    bands = Bands(white, count)
    known, tested = bands.coefficients[:given], bands.coefficients[given:]
    correlation = float((tested[0] @ tested[1].conj()).real) if size == 2 else None
    leverage = Leverage(bands, bands.power((np.abs(known) ** 2).sum(axis=0))[None])
    # Whitening a group removes power from its strong bands, as regression does.
    for side in (tested[:first], tested[first:]):
        power = bands.power((np.abs(side) ** 2).sum(axis=0)) * (1 - 1 / len(side))
        leverage.weights *= 1 + power / (4 * bands.widths)
    weights = np.sqrt(np.repeat(leverage.weights[0], bands.widths))
    sides = [_whitened(side, weights) for side in (tested[:first], tested[first:])]
    spectra = bands.cross(np.vstack(sides))
    cross, powers = spectra[:, :first, first:], np.einsum("bii->bi", spectra).real
    canonical = np.linalg.svd(np.tensordot(leverage.weights[0], cross.real, 1), compute_uv=False)
    new = np.hstack([ar1_residuals(one.values[given:]) for one in white])
    null = null_of(
        bands,
        leverage,
        (powers[None, :, :first].sum(axis=2), powers[None, :, first:].sum(axis=2)),
        ((cross.real**2).sum(axis=(1, 2))[None], (cross.imag**2).sum(axis=(1, 2))[None]),
        (canonical**2).sum()[None],
        (first, size - first),
        _freedom(sides[0] * weights, sides[1] * weights),
        leverage.weights * cross[:, 0, 0].real if size == 2 else None,
        # To the non-linear test, shared heteroscedasticity is dependence.
        group_inflation(new[:first], new[first:]) if method == "linear" else np.ones(1),
    )
    waves = cosine_coefficients(white)[None, given:]
    notes = warn_of_drift(waves[:, :first], waves[:, first:])
    weighted = spectra * leverage.weights[0, :, None, None]
    return summarised(
        bands, weighted, leverage.restore[0], first, null, 0, correlation, method, notes
    )


def summarised(
    bands: Bands,
    spectra: Array,
    restore: Array,
    first: int,
    null: Null,
    test: int,
    correlation: float | None,
    method: str = "linear",
    notes: tuple[str, ...] = (),
) -> Independence:
    """``spectra`` are the weighted bands of two groups, each white in their sum."""
    joint, bias = spectra.real.sum(axis=0), float(null.bias[test])
    raw = float(information_of(np.linalg.svd(joint[:first, first:], compute_uv=False)))
    bounds, p_value = (0.0, math.inf), float(null.p_value[test])
    if math.isinf(raw):
        bounds = raw, raw
    elif not math.isnan(p_value):
        moved = (np.eye(len(joint)) - np.linalg.inv(joint)) / 2 @ spectra
        squares = np.einsum("bij,bji->b", moved, moved).real
        traces = np.einsum("bii->b", moved).real
        parts = restore * (bands.widths * squares - traces**2) / (bands.widths**2 - 1)
        doubt = (parts**2 / bands.widths).sum() / max(parts.sum() ** 2, 1e-300)
        bounds = interval(
            raw, bias, float(parts.sum() * null.inflation[test]), 1 / max(doubt, 1e-9)
        )
    effective = float(null.effective_samples[test])
    if math.isnan(p_value):
        notes += (
            f"The {bands.samples:,} samples are too alike to judge this many variables: they are "
            f"worth about {effective:.0f} independent ones. Record for longer, or use fewer.",
        )
    return Independence(
        max(raw - bias, 0.0),
        method,
        bounds,
        correlation,
        None if math.isnan(p_value) else p_value,
        bias,
        bands.samples,
        effective,
        notes,
    )


def _whitened(coefficients: Array, weights: Array) -> Array:
    weighted = coefficients * weights
    root = np.linalg.cholesky((weighted @ weighted.conj().T).real)
    return np.asarray(np.linalg.inv(root) @ coefficients)


def _freedom(first: Array, second: Array) -> float:
    """Satterthwaite's degrees of freedom, from sums over interleaved frequencies."""
    size, count = len(first) * len(second), min(SHUFFLED_SUMS, first.shape[1])
    if size == 1:
        return 1.0
    sums = np.array(
        [(first[:, at::count] @ second[:, at::count].conj().T).real.ravel() for at in range(count)]
    )
    sums -= sums.mean(axis=0)
    products = sums @ sums.T
    own = (products.diagonal() ** 2).sum()
    # Centring leaves each pair of sums with a small negative product.
    apart = (products**2).sum() - own - products.trace() ** 2 / (count * (count - 1))
    return float(np.clip((products.trace() ** 2 - own) / max(apart, 1e-300), 1, 2 * size))


def cosine_coefficients(stretches: list[Stretch]) -> Array:
    """Each row's coefficients on the slowest unit cosines, ``[row, recording, cosine]``."""
    found = []
    for one in stretches:
        length = one.values.shape[1]
        waves = np.cos(np.outer(np.arange(length) + 0.5, np.arange(1, 13) * np.pi / length))
        found.append(one.values @ waves * np.sqrt(2 / length))
    return np.stack(found, axis=1)


def warn_of_drift(first: Array, second: Array) -> tuple[str, ...]:
    """From ``cosine_coefficients`` of each test's residuals, ``[test, row, recording, cosine]``.

    A side drifts if the slowest cosine holds much of it, and far more than the next few do.
    """
    powers = np.array([(side**2).sum(axis=(1, 2)) for side in (first, second)])
    drifting = powers[..., 0] > np.maximum(0.05, DRIFT_RATIO * powers[..., 1:].mean(axis=2))
    if drifting.all(axis=0).mean() <= DRIFTING_TESTS:
        return ()
    warnings.warn(DRIFT, stacklevel=2)
    return (DRIFT,)
