"""The sparse random network of Brunel (2000), model A."""

import itertools

import nested
from scales._arguments import count, generator, not_negative, positive
from scales._integrate_and_fire import leaky_integrate_and_fire
from scales._spiking_population import spiking_population

# A link holds 12 bytes for each edge, and the largest is there twice while it is made.
BYTES_PER_EDGE = 16


def brunel(
    g: float = 5.0,
    eta: float = 2.0,
    neurons: int = 12_500,
    *,
    in_degree: int = 1000,
    jump: float = 0.1,
    delay: float = 1.5,
    seed: int = 0,
) -> nested.Particle:
    """Leaky cells whose potentials jump: four fifths in ``exc``, and the rest in ``inh``.

    The defaults give the asynchronous irregular state of the paper's Fig. 8. Each population has
    ``cells``, their Poisson ``background``, and the output ``rate``. The input ``drive`` adds
    that many spikes per ms to every cell's background. Links are named like ``exc_to_inh``.

    Args:
        g: The size of an inhibitory jump over that of an excitatory one.
        eta: The background's rate, over that which would bring the mean potential to threshold.
        neurons: The number of cells. The in-degree stays, so the theory's rates do too.
        in_degree: Each cell's excitatory sources. It has a quarter as many inhibitory ones.
        jump: The excitatory jump, in mV.
        delay: In ms.
        seed: Fixes the wiring, and the initial potentials between rest and threshold.

    Raises:
        NestedError: If the network would not fit in memory.
    """
    neurons, rng = count(neurons, "neurons", 10**8), generator(seed)
    in_degree, jump = count(in_degree, "in_degree", 10**8), positive(jump, "jump")
    degrees = {"exc": in_degree, "inh": max(1, round(in_degree / 4))}
    sizes = {"exc": neurons - round(neurons / 5), "inh": round(neurons / 5)}
    if any(degrees[name] > size for name, size in sizes.items()):
        raise nested.NestedError(
            f"Each cell needs {degrees['exc']:,} excitatory and {degrees['inh']:,} inhibitory "
            f"sources, but {neurons:,} neurons give {sizes['exc']:,} and {sizes['inh']:,}. "
            "Raise neurons, or lower in_degree."
        )
    edges = neurons * sum(degrees.values())
    nested.require_memory(
        BYTES_PER_EDGE * edges, f"A network of {edges:,} synapses", "Lower neurons or in_degree."
    )
    jumps, delay = {"exc": jump, "inh": -not_negative(g, "g") * jump}, not_negative(delay, "delay")

    cell = leaky_integrate_and_fire("jumps")
    rest, threshold, tau = map(cell.get, ("rest", "threshold", "tau"))
    background = not_negative(eta, "eta") * (threshold - rest) / (jump * tau)
    parts = {
        name: spiking_population(
            cell.repeat(size).set({"v": rng.uniform(rest, threshold, size)}),
            "v",
            background=background,
            weight=jump,
        )
        for name, size in sizes.items()
    }
    links = [nested.Link("drive", [f"{name}.drive" for name in parts])]
    for source, target in itertools.product(parts, repeat=2):
        weights = nested.connect.in_degree(
            sizes[target], sizes[source], degrees[source], seed=int(rng.integers(2**63))
        )
        weights.data *= jumps[source]
        ends = f"{source}.cells.spike", f"{target}.cells.v"
        links.append(nested.Link(*ends, weights, delay, name=f"{source}_to_{target}"))
    return nested.compose(
        parts,
        links,
        inputs=["drive"],
        blanket={"sensory": ["drive"], "active": ["exc"]},
        scale="circuit",
    )
