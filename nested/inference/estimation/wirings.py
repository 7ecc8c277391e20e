"""A sparse drift matrix from standardised recordings, by lagged or by partial correlations."""

import numpy as np
import scipy.linalg
from attrs import frozen
from scipy.ndimage import uniform_filter1d
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc, ndtri

from nested._util.arrays import Array
from nested._util.memory import require_memory
from nested.dependence.data.autoregression import Windows
from nested.dependence.gaussian import standardised
from nested.inference.estimation import aliases
from nested.inference.estimation.aliases import MOST_TURNS, SharedNoise, pairs_around, rotations

DRAWS = 400
SCREENING = 2.0  # standard errors, for an edge to enter the joint fit
NOISE_RATIO = 6.0  # see ``_indirect``
WEAKER = 0.7  # likewise
LEEWAY = 1.6  # below the final threshold, where that is stricter
NODES = 6  # of the quadrature over one interval, for a drift that does not rotate
FEWEST_SAMPLES = 1000
TOO_FAST = "some changes are over within one sample"
FINE = 30  # samples a cycle; 1 in 15 rotations that are too fast for the sampling seems so slow
MISFIT = 1e-3  # the p-value under which a second lag or shared noise shows that the model is wrong
DISTINCT = 6.0  # standard errors between two modes, for them to count as different


@frozen(eq=False)
class SparseDrift:
    """Per interval. ``drift`` and its ``sd`` are ``[target, source]``."""

    drift: Array
    sd: Array
    noise: Array


def _threshold(alpha: float, tests: int) -> float:
    return float(-ndtri(alpha / (2 * max(1, tests))))


class Lags:
    """A sampled Ornstein-Uhlenbeck process: a VAR(1) whose matrix is ``expm(drift)``."""

    def __init__(self, series: list[Array]) -> None:
        self._series, windows, size = series, Windows(series, 1), len(series[0])
        self.count, gram = windows.count, windows.grams(1)[0] / windows.count
        self._past = gram[size:, size:]
        self._transition = np.linalg.solve(self._past, gram[size:, :size]).T
        self._innovations = gram[:size, :size] - self._transition @ gram[size:, :size]

    @property
    def too_fast(self) -> bool:
        """Whether some mode is gone within a sample, so that the logarithm means nothing."""
        values = np.linalg.eigvals(self._transition)
        return bool(
            (np.abs(np.angle(values)) > 2.5).any() or np.abs(values).min() < 2 / np.sqrt(self.count)
        )

    def objection(self) -> str | None:
        """Why the lags cannot be taken for those of such a model."""
        windows, size = Windows(self._series, 2), len(self._transition)
        if self.too_fast:
            return TOO_FAST
        if windows.count < max(FEWEST_SAMPLES, 4 * size):
            return "there are too few samples to rule out a filter or noisy sensors"
        [gram] = windows.grams(1)
        short, long = (np.linalg.inv(gram[:k, :k]) for k in (2 * size, 3 * size))
        gain = np.linalg.slogdet(long[:size, :size])[1] - np.linalg.slogdet(short[:size, :size])[1]
        # Filters and sensor noise show most in each channel's own second lag.
        past = np.linalg.inv(gram[size:, size:])
        own = (gram[:size, size:] @ past[:, size:]).diagonal() ** 2
        own = own / (past.diagonal()[size:] * np.linalg.inv(long[:size, :size]).diagonal())
        freedom = windows.count - 2 * size
        if min(chdtrc(size**2, freedom * gain), chdtrc(size, freedom * own.sum())) < MISFIT:
            return "the past matters beyond one sample, as after a filter or with noisy sensors"
        return None

    def wiring(self, alpha: float) -> tuple[SparseDrift, Array, bool]:
        """With the slowest rotations, unless only faster ones explain the innovations.

        Also the pairs that an alias may join otherwise, and whether one was ruled out by ``FINE``.
        """
        logarithm = np.real(scipy.linalg.logm(self._transition))
        wiring, noise = self._sparse(logarithm, alpha)
        if (shared := noise.pairs()).any():
            branch = aliases.likeliest_branch(logarithm, self._past)
            faster = None if np.allclose(branch, logarithm) else self._sparse(branch, alpha)
            if faster and not (left := faster[1].pairs()).any():
                (wiring, noise), shared = faster, left
        suspects, assumed = self._hidden_rotations(shared) if shared.any() else [], False
        for one in rotations(wiring.drift):
            misfit = shared[one.members].any()
            if one.keeps_to(wiring.drift) and (misfit or noise.allows_alias(one)):
                if misfit or one.value.imag > 2 * np.pi / FINE:
                    suspects.append(one.members)
                else:
                    assumed = True
        pairs = (pairs_around(members, (wiring.drift != 0) | shared) for members in suspects)
        return wiring, sum(pairs, np.zeros_like(shared)), assumed

    def rotating_pairs(self, alpha: float) -> Array:
        """What the lags tie to a clear rotation, which same-time dependence need not show."""
        size = len(self._past)
        variances = np.outer(self._innovations.diagonal(), np.linalg.inv(self._past).diagonal())
        tied = self._transition**2 * self.count > _threshold(alpha, size**2) ** 2 * variances
        pairs = np.zeros((size, size), dtype=bool)
        for one in rotations(self._transition):
            if abs(one.value - abs(one.value)) > DISTINCT * np.sqrt(size / self.count):
                pairs |= pairs_around(one.members, tied)
        return pairs

    def undirected(self, wiring: SparseDrift, doubted: Array) -> tuple[SparseDrift, Array]:
        """With same-time weights both ways for these pairs, and the channels that this affects."""
        # Loops through them go too, so that the drift stays block triangular, and hence stable.
        edges = (wiring.drift != 0) | doubted
        labels = connected_components(edges, connection="strong")[1]
        affected = np.isin(labels, labels[doubted.any(axis=0)])
        block = (labels == labels[:, None]) & affected
        ties = reversible(self._series, (edges | edges.T) & block & ~np.eye(len(edges), dtype=bool))
        drift, sd = np.where(block, ties.drift, wiring.drift), np.where(block, ties.sd, wiring.sd)
        return SparseDrift(drift, sd, np.where(affected, ties.noise, wiring.noise)), affected

    def _hidden_rotations(self, shared: Array) -> list[Array]:
        """Whole turns look like two channels with one decay rate, sharing noise with others."""
        white = np.linalg.inv(np.linalg.cholesky(self._innovations))
        past, found = np.linalg.cholesky(self._past), []
        for value in np.unique(np.linalg.eigvals(self._transition).real):
            left, gaps, right = np.linalg.svd(white @ (self._transition @ past - value * past))
            modes, duals = past @ right[-2:].T, left[:, -2:].T @ white
            members = aliases.members_of(modes @ np.linalg.pinv(duals @ modes) @ duals)
            elsewhere = shared[members].any() and not shared[np.ix_(members, members)].any()
            if gaps[-2] * np.sqrt(self.count) < DISTINCT and members.sum() == 2 and elsewhere:
                found.append(members)
        return found

    def _sparse(self, drift: Array, alpha: float) -> tuple[SparseDrift, SharedNoise]:
        """The edges that stand out on one branch of the logarithm."""
        own = np.eye(len(drift), dtype=bool)
        threshold = _threshold(alpha, len(drift) * (len(drift) - 1))
        screen = max(SCREENING, threshold - LEEWAY)
        kept = own | (np.abs(drift) > screen * self._standard_errors(drift))
        while True:
            drift, errors = self._fitted(drift * kept, kept)
            sd = np.zeros(drift.shape)
            sd[kept] = np.sqrt(errors.diagonal())
            scores = np.where(kept & ~own, np.abs(drift) / np.maximum(sd, 1e-300), np.inf)
            if scores.min() >= threshold:
                break
            # Edges into one target compete, so each target loses only its weakest at a time.
            kept &= (scores >= threshold) | (scores > scores.min(axis=1, keepdims=True))
        weights, carried = _quadrature(drift)
        reach = np.tensordot(weights, carried**2, 1)
        powers = np.linalg.solve(reach, self._innovations.diagonal())
        noise = np.sqrt(np.maximum(powers, 1e-3 * self._innovations.diagonal()))
        shared = SharedNoise(drift, errors, self._innovations, self.count, MISFIT)
        return SparseDrift(drift, sd, noise), shared

    def _standard_errors(self, drift: Array) -> Array:
        """The standard errors of the whole logarithm, by Monte Carlo propagation."""
        values, vectors = np.linalg.eig(drift)
        weights, times = _nodes(drift)
        late, early = np.exp(np.outer(1 - times, values)), np.exp(np.outer(times, values))
        slopes = np.einsum("q,qi,qj->ij", weights, late, early)
        inverse = np.linalg.inv(vectors)
        rng = np.random.default_rng(0)
        total = np.zeros(drift.shape)
        left = inverse @ np.linalg.cholesky(self._innovations)
        right = np.linalg.inv(np.linalg.cholesky(self._past)) @ vectors
        for _ in range(DRAWS):
            in_eigenbasis = left @ rng.standard_normal(drift.shape) @ right / slopes
            total += np.real(vectors @ in_eigenbasis @ inverse) ** 2
        return np.asarray(np.sqrt(total / (DRAWS * self.count)))

    def _fitted(self, drift: Array, kept: Array) -> tuple[Array, Array]:
        """The maximum-likelihood drift on this support, by Gauss-Newton, and its covariance."""
        (rows, columns), precision = np.nonzero(kept), np.linalg.inv(self._innovations)
        require_memory(40.0 * len(rows) ** 2, f"Fitting {len(rows):,} edges", "Use fewer channels.")
        for attempt in range(30):
            weights, carried = _quadrature(drift)
            missed = precision @ (self._transition - scipy.linalg.expm(drift)) @ self._past
            stages = list(zip(weights, carried[::-1], carried, strict=True))
            gradient = np.sum([w * a.T @ missed @ b.T for w, a, b in stages], axis=0)[rows, columns]
            if attempt % 4 == 0:  # it changes little from step to step, and costs the most
                covariance = np.linalg.inv(
                    sum(
                        v
                        * w
                        * (a.T @ precision @ c)[np.ix_(rows, rows)]
                        * (b @ self._past @ d.T)[np.ix_(columns, columns)]
                        for v, a, b in stages
                        for w, c, d in stages
                    )
                )
            step = covariance @ gradient
            drift[rows, columns] += step / max(1, np.abs(step).max())
            if self.count * step @ gradient < 1e-3:
                break
        return drift, covariance / self.count


def _nodes(drift: Array) -> tuple[Array, Array]:
    fastest = min(np.abs(np.linalg.eigvals(drift).imag).max(), 2 * np.pi * (MOST_TURNS + 1))
    nodes, weights = np.polynomial.legendre.leggauss(NODES + int(0.6 * fastest))
    return weights / 2, (nodes + 1) / 2


def _quadrature(drift: Array) -> tuple[Array, Array]:
    weights, times = _nodes(drift)
    return weights, np.array([scipy.linalg.expm(drift * time) for time in times])


def _moments(series: list[Array]) -> tuple[list[Array], Array, Array]:
    """The complete samples, their covariance, and each partial correlation's effective samples."""
    pieces = [one[:, ~np.isnan(one).any(axis=0)] for one in series]
    whole = np.hstack(pieces)
    covariance = whole @ whole.T / whole.shape[1]
    precision, share_left = np.linalg.inv(covariance), 1 - (len(whole) + 1) / whole.shape[1]
    return pieces, covariance, _effective_samples([precision @ one for one in pieces]) * share_left


def reversible(series: list[Array], adjacent: Array) -> SparseDrift:
    """The reversible model with the maximum-likelihood covariance for just these pairs."""
    _, covariance, effective = _moments(series)
    sparse = _selected_precision(covariance, adjacent)
    lagged = np.nanmean(np.hstack([one[:, 1:] * one[:, :-1] for one in series]), axis=1)
    rates = -np.log(np.clip(lagged / covariance.diagonal(), 0.05, 1 - 1e-6)) * covariance.diagonal()
    variance = (
        np.outer(sparse.diagonal(), sparse.diagonal()) * (1 + np.eye(len(sparse))) / effective
    )
    sd = np.sqrt(variance) * (sparse != 0)
    return SparseDrift(-rates[:, None] * sparse, rates[:, None] * sd, np.sqrt(2 * rates))


def same_time_pairs(series: list[Array], alpha: float) -> tuple[Array, Array]:
    """Pairs dependent both alone and given the rest: those kept, and those a path explains."""
    pieces, covariance, effective = _moments(series)
    partial = np.eye(len(covariance)) - standardised(np.linalg.inv(covariance))
    scores = np.arctanh(partial) * np.sqrt(effective)
    # Benjamini and Hochberg's rule, since such data seldom have the power for a stricter one.
    ranked = np.sort(np.abs(scores[np.triu_indices(len(scores), 1)]))[::-1]
    passing = ranked >= -ndtri(alpha * np.arange(1, len(ranked) + 1) / (2 * max(1, len(ranked))))
    threshold = ranked[passing].min(initial=np.inf)
    beyond_chance = np.maximum(np.abs(scores), np.abs(scores.T)) >= threshold
    # Parents of one child depend on each other given it, but not in the same way without it.
    plain_scores = standardised(covariance) * np.sqrt(_effective_samples(pieces))
    alone = np.sign(scores) * plain_scores > SCREENING
    significant = np.triu(beyond_chance & alone, 1)
    aside = significant & (np.abs(partial) < _indirect(np.abs(partial)))
    return (significant | significant.T) & ~(aside | aside.T), aside


def _indirect(steps: Array) -> Array:
    """How much of each partial correlation may come by way of a third channel.

    Conditioning on a noisy or blurred record of a channel does not wholly block the path through
    it, and more data do not shrink what is left. That is the product of the two legs, times the
    ratio of noise to signal in the channel's residual, so weak legs explain next to nothing. It is
    also weaker than either leg, as in the data-processing inequality.
    """
    explained = np.zeros_like(steps)
    for legs in steps:
        path = np.minimum(NOISE_RATIO * np.outer(legs, legs), WEAKER * np.minimum.outer(legs, legs))
        explained = np.maximum(explained, path)
    return explained


def _effective_samples(pieces: list[Array]) -> Array:
    """For each pair, the effective sample size of its correlation, by Bartlett's formula."""
    powers = [np.abs(np.fft.rfft(one)[:, 1:]) ** 2 / one.shape[1] for one in pieces]
    smooth = np.hstack(
        [uniform_filter1d(own, max(3, int(own.shape[1] ** 0.4)), axis=1) for own in powers]
    )
    smooth /= smooth.sum(axis=1, keepdims=True)
    return np.asarray(2 / (smooth @ smooth.T))


def _selected_precision(covariance: Array, adjacent: Array) -> Array:
    """Covariance selection (Dempster 1972): the likeliest precision with zeros off the edges."""
    fitted, precision = covariance.copy(), np.zeros_like(covariance)
    for _ in range(200):
        before = fitted.copy()
        for at, own in enumerate(map(np.flatnonzero, adjacent)):
            slopes = np.linalg.solve(fitted[np.ix_(own, own)], covariance[own, at])
            fitted[at] = fitted[:, at] = fitted[:, own] @ slopes
            fitted[at, at] = covariance[at, at]
            precision[at, at] = 1 / (covariance[at, at] - covariance[at, own] @ slopes)
            precision[at, own] = -slopes * precision[at, at]
        if np.abs(fitted - before).max() < 1e-9:
            break
    return np.asarray((precision + precision.T) / 2)
