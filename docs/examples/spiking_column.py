"""Study one spiking column in a zoomed-out brain, then look into another part after the fact."""

from matplotlib import pyplot

import nested
import scales

STUDIED, LATER = "visual.cols[1]", "visual.cols[2]"

brain = scales.brain(neurons=16, noise=0)
brain = brain.replace(STUDIED, scales.column(16, cell=scales.hodgkin_huxley()))
zoom = nested.zoom_out(brain, around=STUDIED, keep=nested.boundary(brain, LATER))
print(zoom)

pulse = {f"{STUDIED}.stimulus": lambda t: 15 * (20 < t < 70)}
run = nested.simulate(zoom.model, 150, inputs=pulse)
inside = nested.zoom_in(brain, LATER, run)

cell = f"{LATER}.ss.cells[7].v"
full = nested.simulate(brain, 150, inputs=pulse, record=cell)
error = abs(inside[cell] - full[cell]).max() / abs(full[cell]).max()
print(f"{cell} is within {error:.0e} of a full run")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(12, 3.6), layout="constrained")
nested.plot.traces(run, [f"{STUDIED}.ss.v", f"{STUDIED}.sp.v"], ax=left)
nested.plot.zoom(full, inside, cell, ax=right)
figure.savefig("spiking_column.png", dpi=80)
