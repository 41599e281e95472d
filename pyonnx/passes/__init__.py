"""Rewrites of a graph: the upgrade at import, simplifications and fusions."""
