"""Frame stacking, on NumPy and JAX arrays alike. An episode starts with zeros behind its first frame."""

from typing import Any

from intrigue.core.rollout import Outcome
from intrigue.core.spec import Obs


def start_stack(obs: Obs, frames: int) -> Obs:
    def start(frame: Any) -> Any:
        xp = frame.__array_namespace__()
        return xp.stack([*[xp.zeros_like(frame)] * (frames - 1), frame], axis=1)

    return obs if frames == 1 else {name: start(frame) for name, frame in obs.items()}


def push_frame(stack: Obs, obs: Obs, frames: int, first: Any = None) -> Obs:
    """Add the newest frame, clearing the older ones of copies where `first` holds."""

    def push(stack: Any, frame: Any) -> Any:
        xp, older = frame.__array_namespace__(), stack[:, 1:]
        if first is not None:
            older = xp.where(first.reshape(-1, *[1] * (older.ndim - 1)), xp.zeros((), older.dtype), older)
        return xp.concat([older, frame[:, None]], axis=1)

    return obs if frames == 1 else {name: push(stack[name], frame) for name, frame in obs.items()}


def stack_outcome(stack: Obs, outcome: Outcome, frames: int) -> Outcome:
    arrival = push_frame(stack, outcome.arrival, frames)
    if outcome.obs is outcome.arrival and outcome.valid is None:
        return outcome._replace(obs=arrival, arrival=arrival)
    return outcome._replace(obs=push_frame(stack, outcome.obs, frames, outcome.first), arrival=arrival)
