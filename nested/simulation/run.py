"""``simulate``, and the run that it returns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import evolve, field, frozen

from nested._util.arrays import Array, distinct, read_only
from nested._util.errors import NestedError, culprit
from nested._util.files import File
from nested._util.memory import require_memory
from nested.engine.codegen.kernel import Kernel
from nested.engine.machine import Machine
from nested.engine.plan.noise import seed_word
from nested.engine.plan.plan import Plan, plan_for
from nested.model.particle import Particle, require_particle
from nested.model.paths.grammar import Paths, path_list
from nested.model.paths.kinds import DEFINED, SPIKES, STATE, kinds, state_addresses, variables
from nested.model.paths.naming import path_of
from nested.model.paths.streams import counterparts
from nested.simulation.checkpoint import Checkpoint, save, translated
from nested.simulation.failures import REASONS, SUBJECTS, advice, what_happened
from nested.simulation.learning import synapse_states, with_learned_weights
from nested.simulation.recording.labelled import Labelled, recorded_paths
from nested.simulation.recording.readout import Columns, Readout
from nested.simulation.recording.spikes import NO_SPIKES, SpikeReader
from nested.simulation.settings import (
    Settings,
    checked_inputs,
    checked_seed,
    make_numerics,
    make_settings,
    steps_in,
    warn_of_late_spikes,
    warn_of_short_delays,
)
from nested.simulation.stepper import Stepper
from nested.simulation.stimuli import Stimulus, checksum_of, stimulated_addresses

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class DivergenceError(NestedError):
    """A run could not follow the state at ``path`` to ``time``. ``run`` has the samples before.

    ``reason`` is ``"diverged"`` if it stopped being finite, ``"too stiff"`` if it needed more parts
    of a step than a run allows, or ``"undersampled"`` if it is too fast for a delayed link.
    For spikes, it is ``"runaway"`` if a Poisson rate is past the limit, ``"out of memory"``,
    or ``"synapse diverged"``.
    """

    def __init__(self, path: str, time: float, run: Run, reason: str) -> None:
        super().__init__(path, time, run, reason)
        self.path, self.time, self.run, self.reason = path, time, run, reason

    def __str__(self) -> str:
        return (
            f"The {SUBJECTS.get(self.reason, 'state')} "
            f"{what_happened(self.reason, self.path, self.time)}. "
            f"{advice(self.reason, self.run.model, self.path, self.run.method)} "
            "The run so far is in error.run."
        )


@frozen
class Division:
    """Error control divided this many ``steps``, into this many ``parts`` in all.

    ``cause`` is the path of the last state to ask for shorter parts.
    """

    steps: int = 0
    parts: int = 0
    cause: str | None = None


@frozen(eq=False, repr=False)
class Run:
    """A recording. ``run[path]`` is an array with a row for each entry of ``run.time``.

    ``division`` says what error control did. A named method and a sweep's point have none.
    """

    model: Particle
    seed: int
    _settings: Settings
    _span: tuple[int, int]
    _columns: Columns
    _data: Array
    _checkpoint: Checkpoint | None
    _checksums: Mapping[str, int] = field(factory=dict)  # of the stimuli
    division: Division | None = None
    _spike_keys: Array = NO_SPIKES
    _synapses: Mapping[str, Array] = field(factory=dict)

    @property
    def dt(self) -> float:
        return self._settings.numerics.dt

    @property
    def method(self) -> str:
        return self._settings.numerics.scheme.name

    @property
    def tolerance(self) -> float | None:
        return self._settings.numerics.tolerance

    @property
    def dtype(self) -> str:
        return self._settings.numerics.dtype

    @cached_property
    def time(self) -> Array:
        return read_only(self._steps() * self.dt)

    @property
    def kernel(self) -> Kernel:
        """The generated code, as ``kernel.listing``, ``kernel.source`` and ``kernel.assembly``."""
        return self._plan().kernel

    def _steps(self) -> Array:
        return self._settings.sample_steps(*self._span)

    def _plan(self) -> Plan:
        layout, settings = self.model.layout, self._settings
        return plan_for(layout, settings.numerics, stimulated_addresses(layout, settings.inputs))

    def paths(self, path: str) -> list[str]:
        """The path of each column of ``run[path]``."""
        return self.model.paths(path)

    def __getitem__(self, path: str) -> Array:
        match = variables(self.model.layout, path)
        values = read_addresses(self, path, match.names)
        return values if match.plural else values[:, 0]

    def spikes(self, path: str = "") -> tuple[Array, Array]:
        """The time of each spike, in order, and the position of its cell among those at a path.

        Args:
            path: Particles that fire, or their ``spike``. By default, the whole model.
        """
        return spike_reader(self).spikes(path)

    def rates(
        self,
        path: str = "",
        *,
        start: float | None = None,
        stop: float | None = None,
        every: float | None = None,
    ) -> Array:
        """Each cell's spikes per unit of time, as ``[cell]``, or with ``every`` as ``[bin, cell]``.

        Args:
            path: As for ``spikes``.
            start: Count the spikes after this time. By default, from the run's start.
            stop: And up to this one. By default, its end.
            every: The length of a bin.
        """
        return spike_reader(self).rates(path, start, stop, every)

    def weights(self, link: str, state: str = "w") -> Any:
        """The weights of a link with a synapse at the end of the run. A matrix is sparse.

        Args:
            link: The path of its name.
            state: Another of the synapse's states, to read instead.
        """
        return synapse_states(self.model, self._ended_synapses(), link, state)

    def learned(self) -> Particle:
        """The model, with the weights that its synapses have at the end of the run."""
        return with_learned_weights(self.model, self._ended_synapses())

    def _ended_synapses(self) -> Mapping[str, Array]:
        if not self._synapses:
            raise NestedError("This run has no weights: nothing in it fires, or it did not finish.")
        return self._synapses

    def to_xarray(self, path: str | None = None) -> xr.Dataset | xr.DataArray:
        """One path as a ``DataArray``, or else all that was recorded as a ``Dataset``."""
        layout = self.model.layout
        paths = recorded_paths(layout, self._settings.record) if path is None else [path]
        found: xr.Dataset | xr.DataArray = Labelled.of(
            self.__getitem__, layout, paths, self.time
        ).to_xarray([], path is not None)
        return found

    def to_pandas(self, paths: Paths | None = None) -> pd.DataFrame:
        """A column for each variable, indexed by time. By default, all that were recorded."""
        import pandas as pd

        if paths is None and self._settings.record is not None:
            paths = recorded_paths(self.model.layout, self._settings.record)
        listed = path_list("" if paths is None else paths, "A path")
        blocks = (
            pd.DataFrame(self[path], pd.Index(self.time, name="time"), self.paths(path))
            for path in listed
        )
        table = pd.concat([pd.DataFrame(index=pd.Index(self.time, name="time")), *blocks], axis=1)
        return table.loc[:, ~table.columns.duplicated()]

    def resume(
        self,
        duration: float,
        *,
        model: Particle | None = None,
        inputs: Mapping[str, Stimulus] | None = None,
        file: File | None = None,
    ) -> Run:
        """Go on from the end of this run, with the same settings. This run is left as it is.

        Args:
            duration: How much longer to run.
            model: A model with the same states, whose parameters and links take over.
            inputs: Stimuli in place of the old ones, which otherwise go on.
            file: A new file to stream to.
        """
        if self._checkpoint is None:
            raise NestedError("A run that diverged, or is part of a sweep, cannot be resumed.")
        new = self.model if model is None else require_particle(model, "model")
        if new.discrete != self.model.discrete:
            raise NestedError("A run cannot change between continuous and discrete time.")
        warn_of_short_delays(new, self._settings.numerics)
        if inputs is None:
            inputs = self._settings.inputs
            faulty = (p for p, given in inputs.items() if not callable(given) and np.ndim(given))
            if (path := culprit(faulty)) is not None:
                raise NestedError(
                    f"The stimulus for {path!r} was an array, and its rows are used up. "
                    "Pass new ones with inputs={...}, or inputs={} for none."
                )
        settings = evolve(self._settings, inputs=checked_inputs(inputs), file=file)
        checkpoint = translated(
            self._released(self._checkpoint, new), self.model.layout, new.layout, self.dt
        )
        return _run(new, self.seed, settings, duration, checkpoint)

    def _released(self, checkpoint: Checkpoint, new: Particle) -> Checkpoint:
        """Add the defined quantities that are states in a new model, as when a clamp is lifted."""
        layout, numerics = self.model.layout, self._settings.numerics
        if new.layout == layout:
            return checkpoint
        at = counterparts(new.layout, layout)[state_addresses(new.layout)]
        freed = at[(at >= 0) & (kinds(layout)[at] & DEFINED > 0)]
        readout = Readout(self._plan().storage, self.model.values, Columns(checkpoint.keys), freed)
        if readout.missing:
            return checkpoint
        times = numerics.scheme.time(np.array([checkpoint.step]), 0, numerics.dt)
        values = np.r_[checkpoint.values, readout.read(checkpoint.values[None], times)[0]]
        return evolve(checkpoint, keys=np.r_[checkpoint.keys, freed], values=values)

    def __repr__(self) -> str:
        first, last = (step * self.dt for step in self._span)
        divided = f", {self.division.steps:,} steps divided" if self.division else ""
        return (
            f"<Run from {first:.12g} to {last:.12g}: {len(self._data):,} samples, "
            f"{self.method}, dt={self.dt}{divided}, seed={self.seed}>"
        )


def stimuli_of(run: Run) -> Mapping[str, Stimulus]:
    return run._settings.inputs


def require_unchanged(run: Run, path: str) -> None:
    """A function may read a variable that has moved on since, and an array may be written to."""
    layout, stimulus, numerics = run.model.layout, stimuli_of(run)[path], run._settings.numerics
    known = run._checksums.get(path)
    if known is not None and known != checksum_of(layout, path, stimulus, numerics, run._span[1]):
        raise NestedError(
            f"The stimulus for {path!r} no longer gives what it gave the run. In a loop, bind its "
            "values, as in lambda t, size=size: ..., and draw random ones into an array first."
        )


def recorded_columns(run: Run) -> tuple[Array, Array, Array]:
    """The addresses that were asked for, the column of each, and the samples, with no copy made."""
    layout, keys = run.model.layout, run._columns.keys
    addresses = distinct(keys[keys < layout.size])
    if run._settings.record is None:
        addresses = addresses[kinds(layout)[addresses] & STATE > 0]
    return addresses, run._columns.find(addresses), run._data


def read_addresses(run: Run, path: str, addresses: Array) -> Array:
    """``[sample, address]``. An error advises recording ``path``."""
    size = len(run._data) * len(addresses) * run._data.itemsize
    require_memory(size, "A copy of those samples", "Free some memory, or read fewer paths.")
    values = np.empty((len(run._data), len(addresses)), run._data.dtype)
    read_path(run, path, addresses, run.model.values, run._data, values)
    if (spikes := kinds(run.model.layout)[addresses] & SPIKES > 0).any():
        values[:, spikes] = spike_reader(run).samples(addresses[spikes])
    return values


def spike_reader(run: Run) -> SpikeReader:
    return SpikeReader(run.model.layout, run._settings, run._span, run._spike_keys)


def spike_events(run: Run, addresses: Array) -> tuple[Array, Array]:
    """The time of each spike, and its position among the addresses."""
    steps, positions = spike_reader(run).events(addresses, *run._span)
    return steps * run.dt, positions


def read_path(
    run: Run, path: str, addresses: Array, values: Array, data: Array, out: Array
) -> None:
    """Fill ``out`` from data recorded as in ``run``. All three arrays may lead with a point."""
    sampled = kinds(run.model.layout)[addresses] & SPIKES == 0
    if not sampled.all():  # the caller fills in the spikes
        others = out[..., sampled]
        read_path(run, path, addresses[sampled], values, data, others)
        out[..., sampled] = others
        return
    readout = Readout(run._plan().storage, values, run._columns, addresses)
    # A function of means is not the mean of the function.
    faulty = readout.derived if run._settings.average else readout.missing
    if (address := culprit(faulty)) is not None:
        raise NestedError(
            f"{path_of(run.model.layout, address)!r} was not recorded, and cannot be worked "
            f"out from what was. Add {repr(path) if path else 'it'} to record=."
        )
    numerics = run._settings.numerics
    readout.read(data, numerics.scheme.time(run._steps(), 0, numerics.dt), out)


def simulate(
    model: Particle,
    duration: float,
    *,
    dt: float | None = None,
    method: str | None = None,
    tolerance: float | None = None,
    record: Paths | None = None,
    every: float | None = None,
    inputs: Mapping[str, Stimulus] | None = None,
    seed: int | None = None,
    average: bool = False,
    file: File | None = None,
    dtype: Any = "float64",
    threads: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Run a model from its initial values.

    Args:
        model: Any particle.
        duration: A whole number of steps.
        dt: The step of samples, stimuli and noise. By default, the smallest that a unit declares.
        method: By default, steps are divided wherever accuracy needs it. ``"euler"``, ``"heun"``,
            ``"rk4"`` or ``"exponential"`` is exactly that scheme at that step.
        tolerance: The error to aim below, over several periods, as a share of each state's range.
            By default 0.01.
        record: The paths to keep. By default every state, from which all else is worked out, and
            the spikes of all but Poisson sources that are linked pairwise.
        every: The time between samples. By default, one step.
        inputs: For each path to inputs, a number, an array with a row for each step, or a
            function of time.
        seed: Fixes the noise. By default one is drawn, and kept in ``run.seed``.
        average: Record the mean over each period instead of the value at its end.
        file: Stream the recording to this new ``.npy`` file instead of holding it in memory.
        dtype: ``"float64"`` or ``"float32"``.
        threads: The most threads to use. By default, every core if the model is large.
        progress: Show a bar, or never. By default, one shows on a terminal after two seconds.

    Raises:
        DivergenceError: If a state stops being finite, or is too fast to follow.

    >>> import nested
    >>> decay = nested.unit("dx/dt = -x", init={"x": 1})
    >>> nested.simulate(decay, 2, dt=0.01, every=1)["x"].round(4)
    array([1.    , 0.3679, 0.1353])
    """
    numerics = make_numerics(require_particle(model, "The model"), dt, method, dtype, tolerance)
    warn_of_short_delays(model, numerics)
    warn_of_late_spikes(model, steps_in(duration, numerics.dt, "duration") * numerics.dt)
    settings = make_settings(numerics, every, record, inputs, average, threads, progress)
    return _run(model, checked_seed(seed), evolve(settings, file=file), duration, None)


def _run(
    model: Particle, seed: int, settings: Settings, duration: float, checkpoint: Checkpoint | None
) -> Run:
    dt = settings.numerics.dt
    steps = steps_in(duration, dt, "duration")
    seeds = np.array([seed_word(seed)], np.uint64)
    stepper = Stepper(model.layout, model.values, seeds, settings, steps, checkpoint)

    def recorded(last: int, end: Checkpoint | None) -> Run:
        data = stepper.recorder.sink.data()[: settings.sample_count(stepper.first, last)]
        columns = stepper.recorder.probe.columns
        checksums = stepper.stimuli.checksums if end else {}
        span, division = (stepper.first, last), _division(stepper.machine, model)
        keys = stepper.spikes.keys() if stepper.spikes else NO_SPIKES
        spiking = (
            keys[: np.searchsorted(keys, (last + 1) * model.layout.size)],
            end.spiking if end else {},
        )
        return Run(model, seed, settings, span, columns, data, end, checksums, division, *spiking)

    for step, failed, reasons in stepper.chunks():
        if len(failed):
            so_far = recorded(max(stepper.first, step - 1 - (step - 1) % settings.period), None)
            path = path_of(model.layout, failed[0])
            raise DivergenceError(path, step * dt, so_far, REASONS[reasons[0]])
    return recorded(stepper.last, save(stepper.machine))


def _division(machine: Machine, model: Particle) -> Division | None:
    if not machine.control:
        return None
    steps, parts = machine.control.by_point[["divided", "parts"]][0].tolist()
    cause = machine.control.causes()[0]
    return Division(steps, parts, path_of(model.layout, cause) if cause >= 0 else None)
