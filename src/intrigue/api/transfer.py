"""A run's learned encoder: alone, or as the start of another agent."""

import logging
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from intrigue.agents import Agent
from intrigue.api.observations import Observations
from intrigue.api.reopen import is_users_bonus, policy_learner
from intrigue.bonuses import Bonus, NoBonus, parse
from intrigue.core.errors import UsageError
from intrigue.core.spec import Spec
from intrigue.nets.features import Blueprint, Embedding
from intrigue.runs import checkpoints
from intrigue.runs.folder import Folder
from intrigue.training.learner import Learner

log = logging.getLogger("intrigue")


def planned_blueprint(learner: Learner, stored_bonus: str) -> Blueprint:
    """Of the encoder that `load_embedding` will find, once this learner has been trained."""
    state = learner.shapes()
    return _choose(_built_in(stored_bonus), state.bonus, learner.agent, state.agent.model).blueprint()


def _built_in(stored_bonus: str) -> Bonus:
    return NoBonus() if is_users_bonus(stored_bonus) else parse(stored_bonus)


def _choose(bonus: Bonus, bonus_state: Any, agent: Agent, model: Any) -> Embedding:
    """The bonus's encoder, or failing that the policy's."""
    if embedding := bonus.embedding(bonus_state) or agent.embedding(model):
        return embedding
    raise UsageError("That run has no encoder. Name one whose bonus learns, or whose agent does without SOFE's views.")


def load_embedding(folder: Folder) -> Embedding:
    if is_users_bonus(text := folder.settings.bonus):
        log.warning("A run holds no code, so %s gives its policy's encoder, not that of %s.", folder.path, text)
    learner = policy_learner(folder)
    shapes = learner.shapes()
    state = checkpoints.read(
        learner.policy_part(shapes)._replace(bonus=shapes.bonus), folder.latest(), "learner/", folder.path
    )
    return _choose(_built_in(text), state.bonus, learner.agent, state.agent.model)


def check_encoder_fit(origin: Folder, keys: Sequence[str], spec: Spec, env_id: str) -> None:
    needed, given = (
        [field.layout() for field in one.fields if field.name in keys] for one in (origin.manifest.spec, spec)
    )
    if needed != given:
        raise UsageError(
            f"The encoder of {origin.path} learned on [{', '.join(needed)}], but {env_id} shows "
            f"[{', '.join(field.layout() for field in spec.fields)}]. Use the same observations and env.frame_stack."
        )


class Encoder:
    """Call it with one raw observation for its features, or with a batch of them for a row each.

    If it reads stacked frames, it stacks them itself, as a policy does. Then call `reset` at each episode's start.
    """

    def __init__(self, folder: Folder) -> None:
        self._embedding = embedding = load_embedding(folder)
        spec = Spec(embedding.inputs.fields, folder.manifest.spec.actions)
        self._observations = Observations(spec, folder.manifest.atari)
        self.size = embedding.features.size

    def reset(self, mask: Any = None) -> None:
        """Start a new episode: in every row of a batch, or in those where `mask` holds."""
        self._observations.reset(mask)

    def __call__(self, obs: Any) -> np.ndarray:
        stack, _, is_batch = self._observations.read(obs)
        features = np.array(_embed(self._embedding, stack))
        return features if is_batch else features[0]


_embed = jax.jit(Embedding.__call__)
