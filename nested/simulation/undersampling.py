"""Whether delayed links, which keep one sample a step, have missed what their sources did."""

import numpy as np

from nested._util.arrays import Array, distinct
from nested.engine.control import Control
from nested.engine.kernels.control.ledger import FAINT, SURVEY_PERIOD
from nested.engine.kernels.records import AMPLITUDE, STATE
from nested.model.flatten import equation_edges, link_edges
from nested.model.layout import Layout, per_layout
from nested.model.links.wires import edges_of
from nested.model.paths import kinds

# Bends, as shares of a state's range, and the turn of an angle in a step. Each is about that of an
# oscillation with eleven samples in a period, which is read to 1%.
WORST_BEND, MEAN_BEND, TURN = 0.02, 0.0125, 0.56

ROUGH_BEND = 3  # moves by noise, which a bend may take too
YOUNG = 16  # steps, within which a noisy state's range is no more than its bends
# A random walk covers over a quarter of the root of its steps, counted in its moves. One that stays
# within a few moves for long forgets them within a step.
FEWEST_STEPS, FEWEST_MOVES = 32, 4.5


def undersampled(control: Control, layout: Layout, step: int) -> Array:
    """The addresses of those states, after this step of a run.

    A bend that goes on does harm. One that is soon over, such as a kink, does only if some target
    is fast enough to show it.
    """
    own, slots, points = control.by_state, control.slots, control.by_point[control.owners]
    widest = own["widest"] + FAINT / WORST_BEND * points["magnitude"] + 1e-300
    worst, bends = own["worst_bend"] / widest, np.maximum(own["bends"], own["most_bends"]) / widest
    mean, forgetful = bends / min(step, SURVEY_PERIOD), np.zeros(len(own), bool)
    if control.record.noisy:
        moves = np.abs(control.planes[AMPLITUDE]) * control.record.dt**0.5 / widest
        rough, youth = ROUGH_BEND * moves[slots.partners], 1 + (YOUNG / step) ** 2
        worst, mean = worst / youth - rough, mean / youth - rough
        seen = points["divided"]  # only those steps are sure to have added to the range
        forgetful = (seen >= FEWEST_STEPS) & (np.minimum(seen**0.5 / 4, FEWEST_MOVES) * moves > 1)
    sharp, lasting = (
        np.where(slots.is_integral, found[slots.partners], found) & ~control.unjudged
        for found in (worst > WORST_BEND, (mean > MEAN_BEND) | forgetful)
    )
    if slots.is_angle.any():
        turned = np.maximum(control.planes[STATE] - own["low"], own["high"] - control.planes[STATE])
        lasting |= (
            slots.is_angle & ~control.unjudged & (turned > TURN * ((step - 1) % SURVEY_PERIOD + 1))
        )
    if not (sharp.any() or lasting.any()):
        return slots.addresses[:0]
    sends, receives = (marks[slots.addresses % layout.size] for marks in _ends_of_delays(layout))
    shown = np.isin(control.owners, control.owners[sharp & receives])
    return distinct(slots.addresses[sends & (lasting | (sharp & shown))])


@per_layout
def _ends_of_delays(layout: Layout) -> tuple[Array, Array]:
    """Marks what reaches a delayed link with no state in between, and what one reaches so."""
    links = link_edges(layout, lambda own: edges_of(wire for wire in own if not wire.spikes))
    sources, targets, _ = equation_edges(layout)
    sources, targets = np.r_[sources, links.source], np.r_[targets, links.target]
    passes_on, delayed = kinds.kinds(layout) & kinds.STATE == 0, links[links.delay > 0]

    def reached(new: Array, starts: Array, ends: Array) -> Array:
        marked = np.zeros(layout.size, bool)
        while len(new):
            marked[new] = True
            new = ends[marked[starts] & passes_on[starts] & ~marked[ends]]
        return marked

    return reached(delayed.source, targets, sources), reached(delayed.target, sources, targets)
