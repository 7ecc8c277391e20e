"""A part of a linearised model between its ports, and its response across frequencies."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array
from nested._util.memory import require_memory
from nested.linear.linearisation import Linearisation
from nested.linear.responses import Response
from nested.linear.terms import Terms
from nested.zoom.boundaries import Ports

FEWEST_POINTS = 64
MOST_POINTS = 4096
LARGEST_HANKEL = 4096
FAINT = 1e-6  # a port this weak relative to the strongest is not scaled up any further


@frozen(eq=False)
class OpenSystem:
    """``levels`` has the inputs' and the outputs' values at the operating point."""

    terms: Terms
    inputs: Array
    outputs: Array
    levels: tuple[Array, Array]

    @staticmethod
    def of(near: Linearisation, ports: Ports) -> OpenSystem:
        system, terms = near.system, near.terms
        inside, point = ports.inside[system.variables], near.point[system.variables]
        inputs, outputs = system.number[ports.inputs], system.number[ports.outputs]
        sent, fed = inside.copy(), inside.copy()
        sent[inputs] = fed[outputs] = True
        own = terms.where(
            sent[terms.source] & fed[terms.target] & (inside[terms.source] | inside[terms.target])
        )
        summed = np.bincount(own.target, own.slope * point[own.source], terms.size)
        levels = point[inputs] - summed[inputs], np.where(inside, point, summed)[outputs]
        own = evolve(own, is_state=own.is_state & inside, noise=own.noise * inside)
        return OpenSystem(own, inputs, outputs, levels)

    @cached_property
    def delays(self) -> tuple[Array, Array]:
        """What all the routes from each input, and to each output, have in common."""
        terms, found = self.terms, []
        for ports, ends, others in (
            (self.inputs, terms.source, terms.target),
            (self.outputs, terms.target, terms.source),
        ):
            least = np.full(terms.size, np.inf)
            np.minimum.at(least, ends, terms.lag)
            shared = np.isinf(least) | terms.is_state | terms.discrete
            shared[others] = True
            shared[np.intersect1d(self.inputs, self.outputs)] = True
            found.append(np.where(shared, 0, least)[ports])
        return found[0], found[1]

    @cached_property
    def direct(self) -> Terms:
        """The feedthrough: routes from input to output with no state. Inputs come first."""
        terms, count = self.terms, len(self.inputs) + len(self.outputs)
        passing = terms.where(~terms.is_state[terms.source] & ~terms.is_state[terms.target])
        ends, read = terms.size + np.arange(count), ~terms.is_state[self.outputs]
        return evolve(
            passing,
            is_state=np.arange(terms.size + count) >= terms.size,
            noise=np.zeros(terms.size + count),
            target=np.r_[passing.target, self.inputs, ends[len(self.inputs) :][read]],
            source=np.r_[passing.source, ends[: len(self.inputs)], self.outputs[read]],
            lag=np.r_[passing.lag, np.zeros(len(self.inputs) + read.sum())],
            slope=np.r_[passing.slope, np.ones(len(self.inputs) + read.sum())],
        ).between_states

    @cached_property
    def _response(self) -> tuple[Response, Array]:
        noisy = np.flatnonzero(self.terms.noise)
        return Response(self.terms, self.outputs, np.r_[self.inputs, noisy]), self.terms.noise[
            noisy
        ]

    def at(self, omega: Array) -> tuple[Array, Array]:
        """The gain ``[frequency, output, input]``, and the outputs' two-sided noise spectrum."""
        (response, amplitudes), count = self._response, len(self.inputs)
        gains, spectra = [], []
        for _, values in response.batches(omega):
            gains.append(values[:, :, :count].copy())
            noise = values[:, :, count:] * amplitudes
            spectra.append(noise @ noise.conj().swapaxes(1, 2))
        return np.concatenate(gains), np.concatenate(spectra)

    def through_states(self, omega: Array, gains: Array, spectra: Array) -> tuple[Array, Array]:
        """Without the direct routes, and without the delays that ports can keep."""
        gains = gains.copy()
        before, after = (np.exp(1j * np.outer(omega, d)) for d in self.delays)
        if not self.terms.discrete:
            direct = self.direct
            at: Any = slice(None), direct.target - len(self.inputs), direct.source
            np.subtract.at(gains, at, direct.slope * np.exp(-1j * np.outer(omega, direct.lag)))
        return gains * after[:, :, None] * before[:, None], spectra * after[:, :, None] * after[
            :, None
        ].conj()


@frozen(eq=False)
class Samples:
    """A system's response at even steps around half of the unit circle.

    In continuous time that is by the bilinear transform ``z = (pivot + s)/(pivot - s)``,
    which keeps a system balanced. Its last point stands for an infinite frequency.
    """

    system: OpenSystem
    pivot: float
    omega: Array
    gains: Array
    spectra: Array

    @staticmethod
    def of(system: OpenSystem, dt: float, accuracy: float) -> Samples:
        """As many as the response needs to die away, within a limit."""
        pivot = 1.0 if system.terms.discrete else _pivot(system, dt)
        discrete = system.terms.discrete

        def frequencies(count: int) -> Array:
            angles = np.pi * np.arange(count + 1) / count
            return angles if discrete else pivot * np.minimum(np.tan(angles / 2), 1e7)

        outputs, omega = len(system.outputs), frequencies(FEWEST_POINTS)
        ports = max(len(system.inputs) + outputs * bool(system.terms.noise.any()), outputs)
        found = Samples(system, pivot, omega, *system.at(omega))
        while (count := 2 * (len(found.omega) - 1)) <= min(
            MOST_POINTS, 4 * LARGEST_HANKEL // ports
        ):
            if found._tail() <= accuracy:
                break
            require_memory(200.0 * count * ports**2, "The part's response", "Keep fewer variables.")
            omega = frequencies(count)
            both = zip((found.gains, found.spectra), system.at(omega[1::2]), strict=True)
            finer = (np.insert(old, np.arange(1, len(old)), new, 0) for old, new in both)
            found = Samples(system, pivot, omega, *finer)
        return found

    @cached_property
    def dynamic(self) -> tuple[Array, Array]:
        return self.system.through_states(self.omega, self.gains, self.spectra)

    @cached_property
    def scales(self) -> tuple[Array, Array, Array]:
        """Factors for a peak of 1 in each output's gain, each input's, and each one's noise."""
        rows = _inverse(np.linalg.norm(self.gains, axis=2).max(axis=0))
        columns = _inverse(np.linalg.norm(self.gains * rows[:, None], axis=1).max(axis=0))
        return rows, columns, _inverse(np.sqrt(np.einsum("fii->fi", self.spectra).real.max(axis=0)))

    def _tail(self) -> float:
        (gains, spectra), (rows, columns, noises) = self.dynamic, self.scales
        scaled = gains * np.outer(rows, columns), spectra * np.outer(noises, noises)
        count = len(self.omega) - 1
        late = (np.fft.irfft(own, axis=0)[count * 3 // 4 : count] for own in scaled)
        return max(float(np.linalg.norm(own)) for own in late)

    def error(self, other: OpenSystem, most: int) -> float:
        """The relative H-infinity error: the worst of the gains, each port and the noise."""
        some = slice(None, -1, max(1, (len(self.omega) - 1) // most))
        (gains, spectra), (rows, columns, noises) = other.at(self.omega[some]), self.scales
        return max(
            _peak((new - old[some]) * scale) / (_peak(old[some] * scale) or 1)
            for new, old, scale in (
                (gains, self.gains, 1.0),
                (gains, self.gains, np.outer(rows, columns)),
                (spectra, self.spectra, np.outer(noises, noises)),
            )
        )


def _peak(matrices: Array) -> float:
    return float(np.linalg.norm(matrices, 2, axis=(1, 2)).max()) if matrices.size else 0.0


def _inverse(peaks: Array) -> Array:
    return np.asarray(1 / np.maximum(peaks, FAINT * peaks.max(initial=0) or 1))


def _pivot(system: OpenSystem, dt: float) -> float:
    """Between the frequencies at which the response starts to change, and fades."""
    omega = np.r_[0, np.geomspace(1e-7, 3, 30) / dt]
    gains, spectra = system.through_states(omega, *system.at(omega))
    ends = []
    for own, floor in ((gains, 0.05), (spectra, 0.003)):
        sizes, changes = (np.linalg.norm(values, axis=(1, 2)) for values in (own, own - own[0]))
        if sizes.any():
            ends += [
                omega[(changes > 0.3 * sizes.max()).argmax() or -1],
                omega[sizes > floor * sizes.max()].max(),
            ]
    return float(np.sqrt(max(min(ends), omega[1]) * max(ends))) if ends else 0.1 / dt
