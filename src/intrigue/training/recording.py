"""One episode of a trained policy, with its pictures and what the bonus pays for each step."""

import contextlib
import io
import math
from typing import Annotated, Any

import jax
import msgspec
import numpy as np
from PIL import Image

from intrigue.bonuses.base import NoBonus
from intrigue.bonuses.scoring import embed_rollout, score_rollout
from intrigue.core.chunks import take
from intrigue.core.rollout import Batch, Outcome, Rollout
from intrigue.core.spec import Obs
from intrigue.envs.host import HostEnv
from intrigue.envs.source import Source
from intrigue.runs import checkpoints
from intrigue.runs.folder import Folder
from intrigue.training import pictures
from intrigue.training.actor import Actor
from intrigue.training.learner import Learner
from intrigue.training.seeds import derive

MAX_STEPS = 400
LONGEST_SIDE = 240


class Recording(msgspec.Struct, frozen=True):
    reward: Annotated[list[float], msgspec.Meta(min_length=1)]
    bonus: list[float]
    """Before scaling. It is empty without a bonus."""
    ended: bool
    sheet: bytes
    """Each distinct picture once, in rows, as a WebP image."""
    size: tuple[int, int]
    places: list[tuple[int, int]]
    """Where on the sheet the picture is, at the start and after each step."""


def record_episode(folder: Folder, source: Source, learner: Learner, actor: Actor) -> Recording:
    with contextlib.closing(source.open(1, drawing=True)) as env:
        obs, first = env.reset(derive(folder.settings.seed, "video")), np.ones(env.copies, bool)
        seen, frames, actions, outcomes = [obs], [_drawing(env)], [], []
        while len(outcomes) < min(MAX_STEPS, folder.settings.eval.max_steps):
            actions.append(actor(obs, first))
            outcomes.append(outcome := env.step(actions[-1]))
            obs, first = outcome.obs, outcome.first
            seen.append(outcome.arrival)
            if outcome.terminated[0] or outcome.truncated[0]:
                frames.append(frames[-1])  # the environment already shows its next episode
                break
            frames.append(frames[-1] and _drawing(env))
    episode, action, steps = (_first_copy(items) for items in (seen, actions, outcomes))
    if not all(frames):
        frames = [_small(picture) for picture in _stand_ins(source, seen, episode, steps)]
    bonus = [] if isinstance(learner.bonus, NoBonus) else _bonus_trace(folder, learner, episode, action, steps)
    ended = bool(steps.terminated[-1] or steps.truncated[-1])
    return Recording(steps.reward.astype(float).tolist(), bonus, ended, *_pack(frames))


def _first_copy(batches: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.stack([array[0] for array in arrays]), *batches)


def _drawing(env: HostEnv) -> Image.Image | None:
    with contextlib.suppress(Exception):  # a stand-in takes the place of a picture that fails
        if (picture := pictures.drawn(env)) is not None:
            return _small(picture)
    return None


def _small(picture: np.ndarray) -> Image.Image:
    image = Image.fromarray(picture).convert("RGB")
    return image.reduce(math.ceil(max(image.size) / LONGEST_SIDE))


def _stand_ins(source: Source, seen: list[Obs], episode: Obs, steps: Outcome) -> list[Any]:
    if pictures.observed(source.spec, seen[0]) is not None:
        return [pictures.observed(source.spec, obs) for obs in seen]
    if steps.position is not None:
        return pictures.trail(np.concatenate([steps.position[:1], steps.position]))
    return pictures.bars(source.spec, episode)


def _bonus_trace(folder: Folder, learner: Learner, episode: Obs, action: np.ndarray, steps: Outcome) -> list[float]:
    state = checkpoints.read(learner.shapes()._replace(agent=None), folder.latest(), "learner/", folder.path)
    first = np.arange(len(action) + 1) == 0
    per_step: Any = first, action, steps.reward.astype("f"), steps.terminated, steps.truncated

    def score(bonus: Any, memory: Any, rollout: Rollout) -> Any:
        batch = embed_rollout(learner.bonus, bonus, Batch.of(rollout))
        return score_rollout(learner.bonus, bonus, take(memory, np.zeros(1, int)), batch)[2]

    rollout = Rollout(episode, *(values[:, None] for values in per_step))
    return np.nan_to_num(jax.jit(score)(state.bonus, state.memory, rollout))[:, 0].tolist()


def _pack(frames: list[Any]) -> tuple[bytes, tuple[int, int], list[tuple[int, int]]]:
    (width, height), keys = frames[0].size, [frame.tobytes() for frame in frames]
    distinct = dict(zip(keys, frames, strict=True))
    columns = math.ceil(math.sqrt(len(distinct)))
    places = {key: (index % columns * width, index // columns * height) for index, key in enumerate(distinct)}
    sheet, encoded = Image.new("RGB", (columns * width, math.ceil(len(distinct) / columns) * height)), io.BytesIO()
    for key, frame in distinct.items():
        sheet.paste(frame.resize((width, height)), places[key])
    sheet.save(encoded, "WEBP", lossless=True, quality=25, method=1)
    return encoded.getvalue(), (width, height), [places[key] for key in keys]
