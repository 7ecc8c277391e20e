"""Graphs, partitions and checks of Markov blankets."""
