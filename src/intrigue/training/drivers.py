"""Chooses the driver for an environment."""

from collections.abc import Sequence

from intrigue.envs.source import Source
from intrigue.training.compiled_driver import CompiledDriver
from intrigue.training.driver import Driver
from intrigue.training.host_driver import HostDriver
from intrigue.training.learner import Learner
from intrigue.training.programs import Programs


def make_driver(learner: Learner, source: Source, info_keys: Sequence[str], programs: Programs) -> Driver:
    if source.compiled is not None:
        return CompiledDriver(learner, source.vectorized(source.copies, info_keys), programs)
    return HostDriver(learner, source.open(source.copies, info_keys), programs)
