"""All that a run must keep in order to go on, stored by key and not by slot."""

from collections.abc import Mapping

import numpy as np
from attrs import evolve, field, frozen

from nested._util.arrays import Array, lookup
from nested._util.errors import NestedError, culprit
from nested.engine.kernels.records import CARRY, FEED, RECALL, REFRESH
from nested.engine.machine import Machine
from nested.engine.plan.delays import EARLIER
from nested.engine.plan.plan import Plan
from nested.engine.plan.storage import PORT
from nested.engine.schemes import MAP
from nested.model.layout import Layout
from nested.model.paths.kinds import OBSERVER, STATE, kinds
from nested.model.paths.naming import path_of
from nested.model.paths.streams import counterparts
from nested.simulation.handover import handed_over


@frozen(eq=False)
class Checkpoint:
    """``past[side, source, time]`` runs up to and including the present.

    Side 0 has the values at the start of each step. If they may jump, side 1 has those just
    before it. ``notes`` has, by name, what rounding has carried over and what error control
    remembers. Each has a row for each state, or one for the whole run. ``spiking`` has the spikes
    in flight, the refractory cells and the states of synapses.
    """

    step: int
    keys: Array
    values: Array
    remembered: Array
    past: Array
    notes: Mapping[str, Array] = field(factory=dict)
    spiking: Mapping[str, Array] = field(factory=dict)


def save(machine: Machine) -> Checkpoint:
    plan = machine.plan
    keys, slots = _handed_on(plan)
    past = np.zeros((1, 0, 1))
    if plan.delays:
        present, phase = machine.regions["signal"][plan.delays.slots], machine.step - machine.origin
        past = plan.delays.get_past(machine.memory, phase, present)
        past = past.reshape(-1, len(plan.remembered), past.shape[1])
    notes = machine.control.notes(slots) if machine.control else {}
    if plan.numerics.compensated:
        notes["carry"] = machine.planes[CARRY, slots]
    spiking = machine.spikes.saved(machine.step) if machine.spikes else {}
    values = machine.memory[slots]
    return Checkpoint(machine.step, keys, values, plan.remembered, past, notes, spiking)


def _handed_on(plan: Plan) -> tuple[Array, Array]:
    """In continuous time, signals and ports are worked out afresh."""
    return plan.storage.resumable if plan.numerics.scheme is MAP else plan.storage.contents("state")


def translated(checkpoint: Checkpoint, old: Layout, new: Layout, dt: float) -> Checkpoint:
    """The same checkpoint in the addresses of another model, matched by path."""
    if old == new:
        return checkpoint
    moved = counterparts(old, new)
    tags, addresses = np.divmod(checkpoint.keys, old.size)
    keys = np.where(moved[addresses] < 0, -1, tags * new.size + moved[addresses])
    spiking = handed_over(checkpoint.spiking, old, new, moved, checkpoint.step, dt)
    return evolve(checkpoint, keys=keys, remembered=moved[checkpoint.remembered], spiking=spiking)


def restore(machine: Machine, checkpoint: Checkpoint, layout: Layout, stimuli: Array) -> None:
    plan, storage = machine.plan, machine.plan.storage
    keys, slots = _handed_on(plan)
    at = np.arange(len(keys)) if keys is checkpoint.keys else lookup(checkpoint.keys, keys)
    machine.memory[slots[at >= 0]] = checkpoint.values[at[at >= 0]]
    notes = checkpoint.notes
    noted = (at >= 0) & (at < len(notes.get("carry", notes.get("allowed", ()))))
    if "carry" in notes:
        machine.planes[CARRY, slots[noted]] = notes["carry"][at[noted]]
    if machine.control:
        machine.control.resume(notes, at[noted], slots[noted])
    tags, addresses = np.divmod(keys, storage.size)
    new = (at < 0) & (tags != PORT)
    joining = new & (kinds(layout)[addresses] & (STATE | OBSERVER) == STATE | OBSERVER)
    machine.memory[slots[joining]] = machine.values[addresses[joining]]
    if (key := culprit(np.intersect1d(storage.basis[0], keys[new & ~joining]))) is not None:
        raise NestedError(
            f"The run has no value for {path_of(layout, key % storage.size)!r}, so it cannot go "
            "on with this model. Resume with a model that has the same states."
        )
    if machine.spikes:
        machine.spikes.start(machine.memory, checkpoint.step, checkpoint.spiking)
    if plan.delays:
        rows = lookup(checkpoint.remembered, plan.remembered)
        if (rows < 0).any() or checkpoint.past.shape[2] <= plan.delays.longest:
            raise NestedError(
                "This model reads further into the past than the run has kept. Start the run "
                "with those delayed links in place, at a gain of 0, and set the gain to resume."
            )
        sides = [0, -1] if plan.delays.left_shift else [0]
        past = np.vstack(
            [checkpoint.past[side, rows, -1 - plan.delays.longest :] for side in sides]
        )
        sums, earlier = plan.delays.sums(machine.memory), []
        for back in range(EARLIER if machine.control else 0, 0, -1):
            plan.delays.set_past(machine.memory, past[:, : -1 - back])
            machine.prepare(RECALL, stimuli)
            earlier.append(sums[0].copy())
        sums[len(sums) - len(earlier) :] = np.reshape(earlier, (-1, sums.shape[1]))
        plan.delays.set_past(machine.memory, past[:, :-1])
        machine.regions["signal"][plan.delays.slots] = past[:, -1]
    machine.prepare(RECALL, stimuli)
    if plan.numerics.scheme is not MAP:  # a map's present step is already taken
        machine.prepare(REFRESH, stimuli)
        machine.prepare(FEED, stimuli)


def overlooks_jump(machine: Machine, checkpoint: Checkpoint) -> bool:
    """Whether a delayed source has jumped, now or in its past, under a plan that expects none."""
    plan = machine.plan
    if not plan.delays or plan.delays.left_shift or plan.numerics.scheme.stages == 1:
        return False
    past = checkpoint.past[:, lookup(checkpoint.remembered, plan.remembered)]
    now = machine.regions["signal"][plan.delays.slots]
    return not (np.array_equal(past[0], past[-1]) and np.array_equal(now, past[-1, :, -1]))
