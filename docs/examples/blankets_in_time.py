"""Why a blanket must include time, and what a poor source does to an agent and its world."""

import numpy as np
from matplotlib import pyplot

import nested
import scales

loop = scales.loop()
for given in ([], ["s"], ["s", "a"], ["s", "mu[t-1]"]):
    found = nested.independence(loop, "mu", "eta", given)
    print(f"mu and eta correlate by {found.correlation:z.4f}, given", *given or ["nothing"])
print(nested.leak(loop))

shares = np.linspace(0, 0.8, 9)
steady = [nested.linearise(scales.loop(share)) for share in shares]
figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
left.plot(shares, [near.correlation("mu", "eta") for near in steady], marker=".")
left.set(xlabel="share from the poor source", ylabel="correlation of mind and world")
for name, label in (("mu", "mind"), ("eta", "world")):
    right.plot(shares, [near.mean(name) for near in steady], marker=".", label=label)
right.set(xlabel="share from the poor source", ylabel="mean")
right.legend(frameon=False)
figure.savefig("blankets_in_time.png", dpi=80)
