"""Environments that are stepped from Python: the protocol of backends, and the checks that all of them share."""

import abc
import contextlib
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from intrigue.core.errors import RunError, UsageError
from intrigue.core.planes import plane_of
from intrigue.core.rollout import Outcome
from intrigue.core.spec import Field, Obs, Spec
from intrigue.envs.noisy_tv import TV
from intrigue.envs.positions import with_position
from intrigue.envs.stacking import stack_outcome, start_stack


class HostEnv(abc.ABC):
    """Copies of one environment. An episode that ends is followed by a new one."""

    copies: int
    idles = False
    """Whether a reset takes a step of its own, which `Outcome.valid` then marks."""

    @abc.abstractmethod
    def reset(self, seed: int) -> Obs:
        """Start a new episode in every copy."""

    @abc.abstractmethod
    def step(self, actions: np.ndarray) -> Outcome: ...

    def render(self) -> np.ndarray | None:
        """An RGB picture of the first copy, if the environment can draw one."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release simulators and processes."""


class Guarded(HostEnv):
    """Takes the agent's flat actions, stacks frames, and turns a backend's faults into messages."""

    def __init__(self, make: Callable[[], HostEnv], spec: Spec, tv: TV | None = None) -> None:
        with blame_environment("starting"):
            self._backend = make()
        self.copies, self._spec, self._frames = self._backend.copies, spec, spec.fields[0].frames
        self.idles, self._plane, self._tv = self._backend.idles, plane_of(spec.fields), tv
        self._floats = [field.name for field in spec.fields if field.dtype == "float32"]

    def reset(self, seed: int) -> Obs:
        with blame_environment("resetting"):
            obs = self._backend.reset(seed)
        self._check(obs)
        self._stack, self._random = start_stack(obs, self._frames), np.random.default_rng([seed, 1])
        return self._stack

    def step(self, actions: np.ndarray) -> Outcome:
        with blame_environment("stepping"):
            outcome = self._backend.step(self._spec.actions.decode(actions))
        check_finite("reward", outcome.reward)
        self._check(outcome.arrival)
        if outcome.obs is not outcome.arrival:
            self._check(outcome.obs)
        outcome = with_position(outcome, self._plane)
        if self._tv:
            outcome = self._tv.show(outcome, actions, self._random.random((self.copies, *self._tv.noise_shape), "f"))
        if self._frames > 1:
            outcome = stack_outcome(self._stack, outcome, self._frames)
            self._stack = outcome.obs
        return outcome

    def render(self) -> np.ndarray | None:
        with blame_environment("drawing"):
            return self._backend.render()

    def close(self) -> None:
        self._backend.close()

    def _check(self, obs: Obs) -> None:
        for name in self._floats:
            check_finite(f"observation {name!r}", obs[name])


def check_finite(what: str, values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise not_finite(what)


def not_finite(what: str) -> UsageError:
    return UsageError(
        f"The environment returned NaN or infinity in its {what}. Fix the environment, or wrap it to replace such "
        "values. Nothing was learned from them, and saved checkpoints are intact."
    )


@contextlib.contextmanager
def blame_environment(doing: str, kind: type[Exception] = RunError) -> Iterator[None]:
    """Report an exception from the environment's own code in one line, with its place."""
    try:
        yield
    except (UsageError, RunError):
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise kind(
            f"The environment failed while {doing}, at {place.filename}:{place.lineno}: "
            f"{type(error).__name__}: {str(error).rstrip('.')}. Fix the environment or its settings, and try again."
        ) from error


def read_batch(fields: Sequence[Field], raw: Any) -> Obs:
    """Copy a vector environment's observation."""
    return {field.name: _shaped(field, field.pick(raw)) for field in fields}


def read_each(fields: Sequence[Field], raws: Sequence[Any]) -> Obs:
    """Copy single environments' observations into one batch."""
    return {field.name: _shaped(field, [field.pick(raw) for raw in raws]) for field in fields}


def _shaped(field: Field, values: Any) -> np.ndarray:
    array = np.array(values, field.dtype)
    if array.shape[1:] == field.shape:
        return array
    if np.squeeze(array[0]).shape != tuple(size for size in field.shape if size != 1):
        raise UsageError(
            f"The observation {field.name!r} has the shape {array.shape[1:]}, but its space says {field.shape}. "
            "Make the two agree."
        )
    return array.reshape(-1, *field.shape)


def with_rows(obs: Obs, rows: Any, replacements: Obs) -> Obs:
    """A copy of the batch with some rows replaced."""
    copied = {name: array.copy() for name, array in obs.items()}
    for name, array in copied.items():
        array[rows] = replacements[name]
    return copied


def read_info(info: Mapping[str, Any], keys: Sequence[str], copies: int) -> dict[str, np.ndarray]:
    """The named entries of a vector environment's info, with NaN for copies that lack one."""
    absent = np.full(copies, np.nan)
    return {key: np.where(info.get(f"_{key}", True), np.asarray(info.get(key, absent), float), absent) for key in keys}
