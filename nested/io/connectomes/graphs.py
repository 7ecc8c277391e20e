"""Graphs in GraphML and GML files."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from nested._util.errors import NestedError
from nested.io.connectomes import edge_lists
from nested.io.connectomes.labels import names_labels, the_labels
from nested.io.connectomes.matrices import Choices, Stored
from nested.io.formats.grids import Grid
from nested.io.formats.suffixes import bytes_to_parse, damage_reported, decoded, format_of

_BARE_EXPONENT = re.compile(r'("[^"]*")|(?<![\w.])(\d+)(?=[eE][-+]?\d)')


def read_graph(file: Path, choices: Choices) -> Stored:
    """The attributes of the edges are read as the columns of a list of edges are."""
    graph = _parsed(file)
    if not len(graph):
        raise NestedError("its graph has no nodes.")
    position = {node: at for at, node in enumerate(graph)}
    ends = np.array([(position[a], position[b]) for a, b in graph.edges()], int).reshape(-1, 2)
    edges = _attributes([own for _, _, own in graph.edges(data=True)], graph, "edge_default")
    edges.pop("id", None)
    cells = np.array(list(edges.values()), object).reshape(len(edges), len(ends)).T
    table = Grid(cells, np.arange(len(ends)) + 1, np.zeros(0, int), ".", row_word="edge")
    labels = _labels(graph, choices.label_variable)
    stored = edge_lists.summed_up(table, list(edges), labels, ends, choices)
    if graph.is_directed():
        return evolve(stored, rows="source")
    return evolve(stored, weights=edge_lists.mirrored(stored.weights))


def _parsed(file: Path) -> Any:
    """As a multigraph, in which an edge does not replace another between the same nodes."""
    import networkx as nx

    content = bytes_to_parse(file)
    if format_of(file) == ".graphml":
        if len(re.findall(rb"<graph[\s>]", content)) > 1:  # networkx would give the first alone
            raise NestedError("it holds several graphs. Save the one that you need by itself.")
        with damage_reported("GraphML file"):
            return nx.parse_graphml(decoded(content), force_multigraph=True)
    # networkx reads 1e-05, as igraph writes it, as 1. It needs 1.0e-05.
    text = _BARE_EXPONENT.sub(lambda found: found[1] or f"{found[2]}.0", decoded(content))
    text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    with damage_reported("GML file"):
        return nx.parse_gml(text, label="id")


def _attributes(items: list[dict[str, Any]], graph: Any, defaults: str) -> dict[str, list[str]]:
    """A column of text for each attribute. Nested ones, which say how to draw, are left out."""
    items = [graph.graph.get(defaults, {}) | own for own in items]
    names = dict.fromkeys(n for own in items for n in own if not isinstance(own[n], dict))
    return {name: [str(own.get(name, "")) for own in items] for name in names}


def _labels(graph: Any, chosen: str | None) -> list[str]:
    """A node with no label goes by its id."""
    nodes = _attributes([own for _, own in graph.nodes(data=True)], graph, "node_default")
    lists = {name: own for name, own in nodes.items() if chosen or names_labels(name)}
    labels = the_labels(lists, chosen) or [""] * len(graph)
    return [label or str(node) for label, node in zip(labels, graph, strict=True)]
