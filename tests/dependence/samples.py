"""A model that several tests share."""

import nested


def four(terms, noise=(1, 1, 1, 1)):
    text = "\n".join(f"d{name}/dt = -{name} + {term}" for name, term in terms.items())
    return nested.unit(text, noise=dict(zip(["eta", "s", "a", "mu"], noise, strict=True)))
