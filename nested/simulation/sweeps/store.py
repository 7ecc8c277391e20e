"""A folder of finished points: ``sweep.json``, and a ``.npz`` file for each batch."""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from nested._util.arrays import Array, lookup
from nested._util.errors import NestedError, culprit
from nested._util.files import File, checked_path, replacing
from nested.simulation.settings import checked_seed
from nested.simulation.sweeps.batches import (
    FINISHED,
    RECORDING,
    SPIKE_ARRAYS,
    PointResults,
    SweepJob,
    unpacked_spikes,
)
from nested.simulation.sweeps.fingerprints import describe, summary_state

VERSION = 2
MANIFEST, POINTS = "sweep.json", "points-*.npz"
STATES = "summary_states"
_LABELS = ("seeds", "failures", "columns")


def default_method(folder: File) -> str | None:
    """A store of version 1 goes on as it began, when the default was Heun's scheme."""
    path = checked_path(folder, "store")
    with suppress(OSError, ValueError, TypeError, KeyError):  # ``Store`` says what is wrong
        if json.loads((path / MANIFEST).read_bytes())["version"] == 1 and any(path.glob(POINTS)):
            return "heun"
    return None


class Store:
    """Points are known by their seeds, which follow their paths and values."""

    def __init__(self, folder: File, job: SweepJob, seed: int | None) -> None:
        self._folder, self._columns = checked_path(folder, "store"), job.columns.keys
        self._job, self._recorded = job, job.summary is None
        self._fires = self._recorded and bool(job.plan().spiking)
        wanted = {"version": VERSION, "seed": checked_seed(seed), **describe(job)}
        try:
            described = (self._folder / MANIFEST).exists()
            filled = any(self._folder.glob(POINTS))
        except OSError as error:
            raise NestedError(
                f"Cannot read the store {str(folder)!r:.200}: {error.strerror}."
            ) from error
        if filled and not described:
            raise NestedError(
                f"The store {str(folder)!r} has lost its {MANIFEST}. Use a new folder."
            )
        if not filled:
            if described:
                self._manifest()  # a file that is not ours is left alone
            self._describe(wanted)
        stored = self._manifest()
        unchecked = {"version", "seed"} if seed is None else {"version"}
        unchecked |= {"summary"} if stored.get("summary") is None else set()
        state = summary_state(job)
        if state in stored.get(STATES, ()):
            unchecked.add("summary")
        elif STATES in stored:
            wanted["summary"] = "changed"
        faulty = (
            name for name in wanted if name not in unchecked and stored.get(name) != wanted[name]
        )
        if (name := culprit(faulty)) is not None:
            raise NestedError(
                f"The store {str(folder)!r} holds a sweep that differs from this one in its "
                f"{name}. Repeat that call, or use a new folder."
            )
        self.seed: int = stored["seed"]
        self._described = stored
        self.note_summary_state(state)

    def note_summary_state(self, state: str | None = None) -> None:
        """What the summary changed in the objects that it reads is no change by the user."""
        if self._job.summary is not None:
            stored, state = self._own_manifest(), state or summary_state(self._job)
            if state not in (states := stored.get(STATES, [])):
                self._describe(stored | {STATES: [*states, state]})

    def _describe(self, manifest: dict[str, Any]) -> None:
        self._write(MANIFEST, lambda stream: stream.write(json.dumps(manifest, indent=1).encode()))

    def _own_manifest(self) -> dict[str, Any]:
        stored = self._manifest()
        if stored | {STATES: None} != self._described | {STATES: None}:
            raise NestedError(f"Another sweep has taken over the store {str(self._folder)!r}.")
        return stored

    def _manifest(self) -> dict[str, Any]:
        file = self._folder / MANIFEST
        try:
            stored = dict(json.loads(file.read_bytes()))
            version, _ = int(stored["version"]), checked_seed(stored["seed"])
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise NestedError(
                f"{file} is damaged, or is not ours ({error}). Use a new folder."
            ) from error
        if version > VERSION:
            raise NestedError(
                f"{file} was written by a newer version of nested. Upgrade to read it."
            )
        return stored

    def outcomes(self) -> Iterator[PointResults]:
        """A batch that cannot be read counts as not done."""
        for file in sorted(self._folder.glob(POINTS)):
            try:
                with file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
                    seeds, failures, columns = (stored[name] for name in _LABELS)
                    arrays: dict[str, Array] = {n: stored[n] for n in stored if n not in _LABELS}
                    spikes = unpacked_spikes(arrays)
            except Exception:  # a damaged file can raise anything
                continue
            arrays = {name: own for name, own in arrays.items() if name not in SPIKE_ARRAYS}
            if self._fires and not spikes:
                continue
            if not arrays and (self._recorded or (failures[:, 0] == FINISHED).any()):
                continue  # a zip's list of members has no checksum
            if RECORDING in arrays and not np.array_equal(columns, self._columns):
                if ((at := lookup(columns, self._columns)) < 0).any():
                    continue
                arrays[RECORDING] = arrays[RECORDING][..., at]
            yield PointResults(seeds, failures, arrays, spikes)

    def add(self, outcome: PointResults) -> None:
        self._own_manifest()
        columns = self._columns if RECORDING in outcome.arrays else self._columns[:0]
        labels = dict(zip(_LABELS, (outcome.seeds, outcome.failures, columns), strict=True))
        arrays: dict[str, Any] = labels | outcome.arrays | outcome.packed_spikes()
        self._write(f"points-{uuid.uuid4().hex}.npz", lambda stream: np.savez(stream, **arrays))

    def _write(self, name: str, write: Callable[[BinaryIO], object]) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(self._folder / name) as stream:
                write(stream)
        except OSError as error:
            raise NestedError(
                f"Cannot write to the store {str(self._folder)!r}: {error.strerror}. "
                "The points already in it are kept."
            ) from error
