"""Recipes for the corpus. They run in an environment of their own: see `benchmarks.corpus`.

A recipe writes its model to the path that it is given, and returns realistic feeds for it.
"""
