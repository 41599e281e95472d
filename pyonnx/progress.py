"""How long work tells its caller how far it has come."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[float, float], None]  # Told how much is done, and of what total.


def ignore_progress(done: float, total: float) -> None:
    """The `Progress` of work that nobody watches."""
