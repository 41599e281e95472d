"""Operators on strings, which are `str` objects in object arrays."""
