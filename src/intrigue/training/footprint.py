"""Refuses a run whose large arrays cannot fit in memory."""

import math
from typing import Any

import jax
import numpy as np
import psutil

from intrigue.agents import DQN
from intrigue.agents.decoupled import Decoupled
from intrigue.core.errors import UsageError
from intrigue.core.spec import Field
from intrigue.training.learner import Learner

COPIES_HELD = 2
"""Saving or restoring a checkpoint holds the state twice."""


def check_footprint(learner: Learner) -> None:
    state, rows = learner.shapes(), (2 * learner.agent.rollout + 1) * learner.copies
    viewed = " or SOFE's window, or show E3B's diagonal" if learner.agent_spec.views else ""
    agent = learner.agent
    agents = {"agent": agent.explorer, "exploiter": agent.learner} if isinstance(agent, Decoupled) else {"agent": agent}
    replays = [f"{group}.replay" for group, one in agents.items() if isinstance(one, DQN)]
    parts = {
        ("the replay buffer", f"{' or '.join(replays)}{viewed}"): _size(state.agent.replay),
        ("the agent's networks and counts", "agent.hidden or agent.count_slots"): _size(state.agent[:3]),
        ("the bonus's statistics", "the bonus's size, slots or bins, or env.copies"): _size(
            (state.bonus, state.memory, state.sight)
        ),
    }
    parts = {part: COPIES_HELD * size for part, size in parts.items()}
    parts["SOFE's views of a rollout", f"env.copies, agent.rollout{viewed}"] = rows * _row(learner.agent_spec.views)
    parts["a rollout's observations", "env.copies or agent.rollout"] = rows // 2 * _row(learner.spec.fields)
    if (needed := sum(parts.values())) > (limit := memory_limit()):
        (name, settings), size = max(parts.items(), key=lambda part: part[1])
        raise UsageError(
            f"This run needs {_gibibytes(needed)} of memory, {_gibibytes(size)} of it for {name}, and there is "
            f"{_gibibytes(limit)}. Lower {settings}."
        )


def memory_limit() -> int:
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or psutil.virtual_memory().total


def _size(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _row(fields: tuple[Field, ...]) -> int:
    return sum(field.size * np.dtype(field.dtype).itemsize for field in fields)


def _gibibytes(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB"
