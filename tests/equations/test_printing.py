import pytest

from nested.equations.parse import parse_expression
from nested.equations.printing import text_of
from tests.random_models import CONTINUOUS, DISCRETE


@pytest.mark.parametrize(
    "text",
    [
        *(line.partition("=")[2] for text in CONTINUOUS + DISCRETE for line in text.splitlines()),
        "a - (b - c) / (d / e) % (f * -2)",
        "(-2)**a**(b**c) + (a**b)**c - -a**2 + (-a)**-1e-300 + -(a*b)",
        "(a < b) < c and (a or not b) and 1 <= a != 3",
    ],
)
def test_printed_text_parses_to_the_same_tree(text):
    tree = parse_expression(text, "")
    assert parse_expression(text_of(tree), "") is tree
