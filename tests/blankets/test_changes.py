import numpy as np
import pytest

import nested
import scales
from nested import Partition


class TestRoleChanges:
    def test_sound_composition_changes_nothing(self):
        changes = nested.role_changes(scales.hierarchy(3), "population")
        assert (len(changes), changes.changed) == (12, ())

    def test_a_stray_link_is_named(self):
        stray = nested.Link("cols[0].ss.rate", "cols[1].ii.I", name="stray")
        changes = nested.role_changes(nested.compose({"cols": scales.column().repeat(3)}, [stray]))
        assert changes.changed == ("cols[0]", "cols[1]")
        assert changes["cols[0]"].links == {"cols[0].ss.v": ("stray",)}
        assert changes["cols[1]"].links == dict.fromkeys(
            ["cols[1].ss.v", "cols[1].ii.v", "cols[1].ii.w"], ("stray",)
        )
        assert (
            "cols[1].ii.w" in changes["cols[1]"].alone.internal & changes["cols[1]"].whole.sensory
        )
        assert not changes["cols[1].ii"].links

    @pytest.mark.parametrize("seed", range(10))
    def test_undeclared_parts_follow_the_state_graph(self, seed):
        wiring = np.random.default_rng(seed).random((12, 12)) < 0.12
        part = nested.compose({"cells": nested.unit("dx/dt = I", inputs=["I"]).repeat(4)})
        link = nested.Link("parts.cells.x", "parts.cells.I", 1.0 * wiring)
        model = nested.compose({"parts": part.repeat(3)}, [link])
        graph = nested.graph(model)
        for path, change in nested.role_changes(model).items():
            own = {node for node in graph if node.startswith(path)}
            sensory = {node for node in own if set(graph.pred[node]) - own}
            active = {node for node in own - sensory if set(graph[node]) - (own - sensory)}
            assert change.alone == Partition(own)
            assert change.whole == Partition(own - sensory - active, active, sensory)
            assert {node for node, links in change.links.items() if links} == sensory | active
