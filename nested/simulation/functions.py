"""A model as a jitted function, for closed loops, filters and SciPy's solvers."""

from collections.abc import Callable, Mapping

import numpy as np

from nested._util.arrays import Array, distinct, joined, lookup
from nested._util.errors import NestedError
from nested.engine.kernels.records import FEED, NEVER, REFRESH, RUN, Traffic
from nested.engine.machine import Machine
from nested.engine.plan.moves import plan_moves
from nested.engine.plan.noise import seed_word
from nested.engine.plan.plan import Plan
from nested.engine.schemes import FLOW, MAP, Numerics
from nested.model.flatten import link_edges
from nested.model.particle import Particle, require_particle
from nested.model.paths.grammar import Paths, path_list
from nested.model.paths.kinds import INPUT, STATE, kinds, named, state_addresses, variables
from nested.model.validate import refuse_spikes
from nested.simulation.settings import (
    checked_inputs,
    checked_seed,
    make_numerics,
    warn_of_short_delays,
)
from nested.simulation.stimuli import Stimuli

# Compiled callers hold the addresses of these machines' tables, and Numba never frees its code.
_IN_USE: list[object] = []


def step_function(
    model: Particle,
    *,
    inputs: Paths = (),
    outputs: Paths = "",
    dt: float | None = None,
    method: str = "heun",
    seed: int | None = None,
) -> tuple[Callable[[Array, Array], Array], Array]:
    """One step of a model as an ``@njit`` function, for your own jitted code to call.

    Args:
        model: Any particle.
        inputs: The paths of the inputs that each call sets.
        outputs: The paths of the variables that it returns. By default, every state.
        dt: As for ``simulate``.
        method: A fixed scheme, as for ``simulate``.
        seed: As for ``simulate``.

    Returns:
        ``step`` and the first ``state``. ``step(state, values)`` holds the inputs at those values
        for one step, changes ``state`` in place, and returns the outputs. ``state`` begins with
        the states, in the order of ``model.states``, which you may read and change. The rest
        holds the time and the past, so a copy of it is a run of its own.

    >>> import numpy as np, nested
    >>> cell = nested.unit("dv/dt = I - v", inputs=["I"])
    >>> step, state = nested.step_function(cell, inputs=["I"], dt=0.5, method="euler")
    >>> step(state, np.array([1.0])), step(state, np.array([0.0]))
    (array([0.5]), array([0.25]))
    """
    import numba

    numerics = make_numerics(require_particle(model, "The model"), dt, method, "float64")
    refuse_spikes(model.layout, "step_function cannot hold those in flight. Use run.resume.")
    if numerics.adaptive:
        raise NestedError("step_function takes whole steps. Name a method, such as 'heun'.")
    warn_of_short_delays(model, numerics)
    layout = model.layout
    given = named(layout, inputs, INPUT, "step_function sets inputs.")
    if len(distinct(given)) < len(given):
        raise NestedError("Two of the paths in inputs= match the same input. List each once.")
    seen = joined(variables(layout, path).names for path in path_list(outputs, "outputs"))
    plan = Plan(layout, numerics, given, observed=seen)
    samples = plan.storage.origins["signal"] + plan.storage.slots("signal", seen)
    machine = _machine(plan, model, checked_seed(seed), samples)
    machine.start(np.zeros(len(given)))
    drive, tables, slots = machine.driver, machine.workers[0].address, _state_slots(plan, model)
    count, size, input_count, output_count = len(slots), plan.extent, len(given), len(seen)
    continuous = numerics.scheme is not MAP
    editable = continuous or _remembers_states_alone(plan, model)
    # The state holds the model's states, the step, the inputs, and then the kernel's memory.
    first = count + 1 + input_count
    state = np.r_[machine.memory[slots], np.zeros(1 + input_count), machine.memory]
    slots = slots + first

    def step(state: Array, values: Array) -> Array:
        whole = len(state) == first + size and state.strides == (8,)
        if not whole or not isinstance(state[0], np.float64):
            raise NestedError(
                "step takes the state from step_function, or a contiguous copy of it."
            )
        if len(values) != input_count:
            raise NestedError("step takes one value for each of the inputs that inputs= matches.")
        now, changed, finite = int(state[count]), False, True
        for at in range(count):
            changed |= state[slots[at]] != state[at]
            state[slots[at]] = state[at]
        for at in range(input_count):
            state[count + 1 + at] = values[at]
        out, start = np.empty(output_count), np.int64(state.ctypes.data)
        stimuli, memory = start + 8 * (count + 1), start + 8 * first
        if changed and not editable:
            raise NestedError(
                "This map reads the past of an input or a defined quantity, which would miss the "
                "change to its states. Let its lags and delays read states alone."
            )
        clock, end = float(now), now + 1
        if changed:
            drive(tables, memory, REFRESH, now, end, clock, stimuli, 0)
        if continuous:  # the inputs of a map act at the end of its step
            drive(tables, memory, FEED, now, end, clock, stimuli, 0)
        drive(tables, memory, RUN, now, end, clock, stimuli, out.ctypes.data)
        state[count] = now + 1
        for at in range(count):
            state[at] = state[slots[at]]
            finite &= np.isfinite(state[at])
        if not finite:
            raise NestedError(
                "A state stopped being finite. Check the inputs, or try a smaller dt."
            )
        return out

    return numba.njit(nogil=True)(step), state


def flow_function(
    model: Particle, *, inputs: Mapping[str, float] | None = None
) -> tuple[Callable[[float, Array], Array], Array]:
    """A model's derivatives, without noise, as an ``@njit`` function for SciPy's solvers.

    Args:
        model: A particle in continuous time, with no delays.
        inputs: Steady stimuli.

    Returns:
        ``flow`` and the initial states. ``flow(t, y)`` is ``dy/dt``. All are in the order of
        ``model.states``.

    >>> import nested, scipy.integrate
    >>> flow, start = nested.flow_function(nested.unit("dx/dt = 1000*(cos(t) - x)"))
    >>> scipy.integrate.solve_ivp(flow, (0, 3), start, "Radau").y[:, -1].round(2)
    array([-0.99])
    """
    import numba

    layout, numerics = require_particle(model, "The model").layout, Numerics(FLOW, 1.0, "float64")
    refuse_spikes(layout, "A reset or a jump is no flow. Use simulate.")
    if model.discrete:
        raise NestedError("A model in discrete time has no flow. Use step_function.")
    if link_edges(layout).delay.any():
        raise NestedError(
            "With delays, the flow depends on the past too. Set them to 0, or use step_function."
        )
    if any(callable(one) or np.ndim(one) for one in checked_inputs(inputs).values()):
        raise NestedError("Each stimulus must be one number here. The equations can read t.")
    stimuli = Stimuli(layout, checked_inputs(inputs), numerics, 0, 0)
    plan, steady = Plan(layout, numerics, stimuli.addresses), stimuli.table(0, 0)
    machine, slots = _machine(plan, model, 0, np.zeros(0, int)), _state_slots(plan, model)
    drive, tables, size, row = (
        machine.driver,
        machine.workers[0].address,
        plan.extent,
        steady.ctypes.data,
    )
    _IN_USE.append(steady)
    rates = plan.storage.flow_slots()[lookup(plan.storage.contents("state")[1], slots)]

    def flow(t: float, y: Array) -> Array:
        if len(y) != len(slots):
            raise NestedError("flow takes a time, and a value for each of the model's states.")
        memory, out = np.zeros(size), np.empty(len(slots))
        for at in range(len(slots)):
            memory[slots[at]] = y[at]
        for task in (REFRESH, FEED):
            drive(tables, memory.ctypes.data, task, 0, 0, t, row, 0)
        for at in range(len(slots)):
            out[at] = memory[rates[at]]
        return out

    return numba.njit(nogil=True)(flow), model.values[state_addresses(layout)]


def _machine(plan: Plan, model: Particle, seed: int, samples: Array) -> Machine:
    ports = plan.stimulated_ports
    traffic = Traffic(
        stimulus_moves=plan_moves(ports, np.arange(len(ports))),
        stimulus_width=len(ports),
        step_stride=0,
        stage_stride=0,
        record_moves=plan_moves(np.arange(len(samples)), samples),
        sample_width=0,
        period=1,
        last_step=NEVER,
    )
    machine = Machine(plan, model.values, np.array([seed_word(seed)], np.uint64), 0, traffic, 1)
    _IN_USE.append(machine)
    return machine


def _state_slots(plan: Plan, model: Particle) -> Array:
    keys, slots = plan.storage.basis
    return np.asarray(slots[lookup(keys, state_addresses(model.layout))])


def _remembers_states_alone(plan: Plan, model: Particle) -> bool:
    """Inputs that no link feeds count too, since they follow no state."""
    past = np.r_[plan.storage.contents("state")[0] % plan.storage.size, plan.remembered]
    unfed = ~np.isin(past, link_edges(model.layout).target)
    return bool((kinds(model.layout)[past] & np.where(unfed, STATE | INPUT, STATE)).all())
