"""The protocol of what `SOFE` shows to an agent."""

import abc
from typing import Any

from jax import Array

from intrigue.core.spec import Obs


class Statistics(abc.ABC):
    """What a bonus's payments depend on besides the step itself, kept from observations alone.

    `shared` is common to all copies and `own` belongs to one. A saved policy keeps `shared` as training left it.
    """

    @abc.abstractmethod
    def init(self) -> Any:
        """One copy's `own`, before any episode."""

    def share(self, state: Any, shared: Any) -> Any:
        """`shared` after the bonus's state has changed, as when it has learned. The first time, `shared` is None."""
        return shared

    @abc.abstractmethod
    def embed(self, shared: Any, obs: Obs) -> Any:
        """The features of a batch of observations."""

    def record(self, shared: Any, features: Any, mask: Array) -> Any:
        """Add the arrivals of all copies."""
        return shared

    def begin(self, features: Any) -> Any:
        """One copy's `own` as an episode starts."""
        return self.add(self.init(), features)

    @abc.abstractmethod
    def add(self, own: Any, features: Any) -> Any:
        """Add one copy's arrival."""

    @abc.abstractmethod
    def view(self, shared: Any, own: Any, features: Any) -> Array:
        """What one copy sees, in numbers of about unit size: a vector, or a [height, width, channels] map."""
