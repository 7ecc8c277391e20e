"""Separated forms, against Python's own evaluation of the text."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from nested.equations.expression import leaf
from nested.equations.parse import parse_expression
from nested.equations.printing import text_of
from nested.equations.separation import coefficient, separated

PRE, W = leaf("name", "pre"), leaf("name", "w")
w, pre, u, v, t = np.random.default_rng(0).uniform(0.5, 2, (5, 20))
NAMES = vars(np) | {"w": w, "pre": pre, "post": SimpleNamespace(u=u, v=v), "t": t}


def value(text):
    return eval(text, dict(NAMES))


def terms_of(text):
    """They are checked on the way."""
    terms = separated(parse_expression(text, ""), PRE)
    if terms is None:
        return None
    terms = [(text_of(own), text_of(other)) for own, other in terms]
    for own, other in terms:
        eval(own, vars(np) | {"pre": pre})
        assert "pre" not in other
    products = [value(own) * value(other) + 0 * t for own, other in terms]
    error = np.abs(sum(products) - value(text))
    assert (error <= 1e-11 * (1 + np.abs(products).sum(axis=0))).all(), text
    return terms


def test_kuramoto_has_the_terms_that_one_would_write():
    assert terms_of("sin(pre - post.v)") == [
        ("sin(pre)", "cos(post.v)"),
        ("cos(pre)", "-sin(post.v)"),
    ]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("pre - post.v", 2),
        ("tanh(pre + 1)*(2 - post.v)", 1),
        ("(pre + 1)*(pre + 2)*post.v", 1),
        ("sin(pre - post.v - 0.3)", 2),
        ("sin(post.v - pre) + cos(pre + post.u) - cos(-pre - t)", 2),
        ("sin(pre - post.v) + 0.5*sin(2*(pre - post.v))", 4),
        ("(pre - post.v)**3", 4),
        ("(pre - post.v)/(1 + post.u)/(1 + pre**2)", 2),
        ("pre/(post.v*(1 + pre))", 1),
        ("pre*post.v + 2*pre - pre*t", 1),
        ("pre*post.v + tanh(pre)*post.v", 1),
        ("post.v", 1),
    ],
)
def test_terms_are_collected(text, count):
    assert len(terms_of(text)) == count


@pytest.mark.parametrize(
    "text",
    [
        "exp(pre - post.v)",
        "tanh(pre*t)",
        "sin(pre*post.v)",
        "1/(pre - post.v)",
        "(pre - post.v)**5",
        "(pre - post.v)**0.5",
        "pre**post.v",
        "(sin(pre - post.v) + cos(2*pre - t) + pre)**4",
    ],
)
def test_what_does_not_separate(text):
    assert terms_of(text) is None


def test_random_texts_keep_their_values():
    rng = random.Random(0)
    forms = ["({} + {})", "({} - {})", "({}*{})", "({}/(3 + {}**2))", "(-{})", "sin({})", "cos({})"]

    def text(depth):
        if not depth:
            return rng.choice(["pre", "pre", "post.u", "post.v", "t", "(-2)", "1", "0"])
        return rng.choice([*forms, "({}**2)"]).format(text(depth - 1), text(rng.randrange(depth)))

    assert sum(terms_of(text(4)) is not None for _ in range(500)) > 250


@pytest.mark.parametrize(
    "text", ["w", "-pre*w/2", "w*pre - post.v*w", "where(pre > 1, w*pre, 0)", "(w + w*t)*pre"]
)
def test_the_coefficient_of_what_is_proportional(text):
    found = text_of(coefficient(parse_expression(text, ""), W))
    np.testing.assert_allclose(w * value(found), value(text))


@pytest.mark.parametrize("text", ["pre", "w*w", "w + pre", "pre/w", "tanh(w)", "where(w, w, 0)"])
def test_what_is_not_proportional(text):
    assert coefficient(parse_expression(text, ""), W) is None
