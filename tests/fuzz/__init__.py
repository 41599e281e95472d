"""Fuzzers, which `make fuzz` runs, and what they have found, as tests."""
