"""``nested.connect``: seeded rules that give a sparse ``[target, source]`` matrix of counts."""

from nested.model.connect.spatial import by_distance
from nested.model.connect.uniform import in_degree, random, total

__all__ = ["by_distance", "in_degree", "random", "total"]
