"""Seeded random nested models, with every kind of part and link."""

import numpy as np
import scipy.sparse

import nested
from nested import Link

DT = 0.125
LAGS = [0, 0, 0, 1, 2, 7, 8, 9, 31, 32, 33]

# Each has the state x, the input I, and the output y. In some, y follows I at once.
CONTINUOUS = [
    "dx/dt = -x/a + tanh(I)\ny = sin(x)*b",
    "dx/dt = z - x\ndz/dt = b*sigmoid(I) - a*z - x**3\ny = x*z + cos(t)",
    "dx/dt = u/(1 - exp(-u/a)) - 2*x\nu = tanh(y)\ny = b*I + x",
    "dx/dt = max(I, -b)/(1 + I**2) - a*x + y\ny = exp(-x*x) if x > b/7 else log(1 + abs(x))",
]
DISCRETE = [
    "x[t] = x[t-1]/(1 + a) + tanh(I)\ny = b*x[t-2]",
    "x[t] = sin(z[t-1]) + b*tanh(I[t-1])\nz[t] = a*x/3 - y[t-3]/4\ny = cos(x + t)",
    "x[t] = tanh(x[t-1]*a - y[t-1])\ny = b*I - x",
]


def random_unit(rng, discrete, noisy):
    amplitude = [0.3, "cos(x[t-1])/5" if discrete else "cos(x)/5 + b*tanh(I)/9"][rng.integers(2)]
    return nested.unit(
        rng.choice(DISCRETE if discrete else CONTINUOUS).item(),
        params={"a": rng.uniform(1, 2), "b": rng.uniform(0.5, 1)},
        inputs=["I"],
        init={"x": rng.normal()},
        noise={"x": amplitude} if noisy and rng.random() < 0.7 else None,
        scale="cell",
    )


def random_link(rng, sizes, step):
    source, target = rng.choice(list(sizes), 2).tolist()
    shape = sizes[target], sizes[source]
    ends = f"{source}.{rng.choice(['x', 'y'])}", f"{target}.I"
    name = f"link{rng.integers(3)}" if rng.random() < 0.5 else None
    delay = step * rng.choice(LAGS) * (rng.random() < 0.5)
    if shape[0] == shape[1] and rng.random() < 0.6:
        return Link(*ends, rng.normal(size=shape[0]), delay, name, pairwise=True)
    if 1 in shape and rng.random() < 0.6:
        return Link(*ends, rng.normal() / shape[1], delay, name)
    weight = rng.normal(size=shape) * (rng.random(shape) < 0.6) / shape[1]
    if rng.random() < 0.5:
        delay = step * rng.choice(LAGS, shape)
    return Link(
        *ends, scipy.sparse.coo_array(weight) if rng.random() < 0.5 else weight, delay, name
    )


def random_model(rng, depth=2, discrete=False, noisy=False):
    """A particle with the input I and the outputs x and y."""
    if not depth:
        return random_unit(rng, discrete, noisy)
    step, parts, sizes = 1 if discrete else DT, {}, {}
    for name in "pqr"[: rng.integers(1, 4)]:
        part = random_model(rng, rng.integers(depth), discrete, noisy)
        sizes[name] = int(rng.choice([1, 1, 2, 3, 9 if len(part.states) < 3 else 3]))
        if sizes[name] > 1:
            part = part.repeat(sizes[name])
            part = part.set({path: rng.normal() for path in part.states})
        parts[name] = part
    first, last = next(iter(parts)), list(parts)[-1]
    links = [Link("I", f"{first}.I", rng.normal(), step * rng.choice(LAGS))]
    options = {
        "inputs": ["I"],
        "outputs": {"x": f"{first}.x", "y": f"{last}.y"},
        "scale": f"level{depth}",
    }
    model = nested.compose(parts, links, **options)
    for _ in range(rng.integers(1, 6)):
        link = random_link(rng, sizes, step)
        try:
            model = nested.compose(parts, [*links, link], **options)
        except nested.NestedError as error:
            if "The loop" not in str(error):
                raise
        else:
            links.append(link)
    return model.set({f"{link.name}.gain": rng.uniform(0.5, 1.5) for link in links if link.name})


def stimulus(t):
    return np.sin(t) + (t >= 3)
