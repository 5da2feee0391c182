"""A saved policy that acts on an environment's own observations."""

from typing import Any

import numpy as np

from intrigue.core.errors import UsageError
from intrigue.core.spec import Field, Obs, Spec
from intrigue.envs.atari import shrink_screens
from intrigue.envs.stacking import push_frame
from intrigue.training.actor import Actor


class Policy:
    """Call it with one raw observation for one action, or with a batch of them for a batch of actions.

    It applies the run's normalisation and frame stacking itself, and keeps any recurrent state. Call `reset` at each
    episode's start.
    """

    def __init__(self, actor: Actor, spec: Spec, is_atari: bool) -> None:
        self._actor, self._spec, self._is_atari = actor, spec, is_atari
        self._first = np.ones(0, bool)
        self._stack: Obs = {}

    def reset(self, mask: Any = None) -> None:
        """Start a new episode: in every row of a batch, or in those where `mask` holds."""
        if mask is not None and len(self._first) and np.shape(mask) != self._first.shape:
            raise UsageError(
                f"The mask has the shape {np.shape(mask)}. Give one flag for each of {len(self._first)} rows."
            )
        if len(self._first):
            self._first = self._first | (True if mask is None else np.asarray(mask, bool))

    def __call__(self, obs: Any) -> Any:
        fields = self._spec.fields
        frame, batched = zip(*(self._read(field, obs) for field in fields), strict=True)
        if len({len(values) for values in frame}) > 1:
            raise UsageError("The observation's entries have different batch sizes. Batch all of them alike.")
        count = len(frame[0])
        if count != len(self._first):
            self._first, self._stack = np.ones(count, bool), self._spec.blank(count)
        newest = {field.name: values for field, values in zip(fields, frame, strict=True)}
        self._stack = push_frame(self._stack, newest, fields[0].frames, self._first)
        actions = self._spec.actions.decode(self._actor(self._stack, self._first))
        self._first = np.zeros(count, bool)
        return actions if batched[0] else actions[0]

    def _read(self, field: Field, obs: Any) -> tuple[np.ndarray, bool]:
        try:
            values = np.asarray(field.pick(obs), field.dtype)
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(
                f"Cannot read {field.name!r} from the observation ({error!r}). Pass it as the environment gave it."
            ) from None
        if self._is_atari and values.shape[-2:] != field.shape and 160 in values.shape[-2:]:
            screen = values.shape[-3:] if values.shape[-1] == 3 else values.shape[-2:]
            values = shrink_screens(values.reshape(-1, *screen)).reshape(*values.shape[: -len(screen)], *field.shape)
        if field.shape not in (values.shape, values.shape[1:]):
            raise UsageError(
                f"{field.name!r} has the shape {values.shape}, and the policy was trained on {field.shape}. "
                "Make the environment with the same arguments and wrappers as in training."
            )
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise UsageError(f"{field.name!r} holds NaN or infinity. Pass finite observations.")
        return values.reshape(-1, *field.shape), values.shape != field.shape
