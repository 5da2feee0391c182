"""A stored run, opened for evaluation and for its policy."""

import contextlib
import logging
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from intrigue.api.policy import Policy
from intrigue.api.reopen import policy_learner, reopen_env
from intrigue.api.transfer import Encoder
from intrigue.bonuses import Bonus
from intrigue.core.errors import UsageError
from intrigue.core.options import Count, checked
from intrigue.envs.settings import Backend
from intrigue.runs import checkpoints
from intrigue.runs.folder import Folder
from intrigue.runs.logs import read_rows
from intrigue.runs.settings import Seed
from intrigue.training import video as videos
from intrigue.training.actor import Actor
from intrigue.training.evaluation import Evaluation, play
from intrigue.training.learner import Learner
from intrigue.training.progress import Progress
from intrigue.training.seeds import derive

log = logging.getLogger("intrigue")

PathLike = str | os.PathLike[str]


class Run:
    """A run folder. One that `train` or `resume` returned remembers the environment and bonus that they had."""

    def __init__(
        self, path: PathLike, env: Any = None, wrappers: Sequence[str] = (), bonus: Bonus | None = None
    ) -> None:
        self._folder, self._env, self._wrappers, self._bonus = Folder(path), env, wrappers, bonus
        self.path, self.settings = self._folder.path, self._folder.settings

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def steps(self) -> int:
        return Progress.of(self._folder).steps

    def summary(self) -> dict[str, Any]:
        """The state of the run at its newest checkpoint: what `--json` prints."""
        progress = Progress.of(self._folder)
        summary = {"run": str(self.path), "steps": progress.steps, **progress.episodes.summary()}
        summary |= {"seconds": progress.seconds, "steps_per_second": progress.steps_per_second}
        summary |= {"eval_return": progress.eval_return, "backend": self.settings.env.backend}
        if progress.episodes.rooms:
            summary["rooms_visited"] = progress.episodes.rooms
        if self.settings.target is not None:
            steps = progress.steps_to_solve(self.settings)
            summary |= {"solved": steps is not None, "steps_to_solve": steps}
        return summary

    def metrics(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl."""
        return read_rows(self._folder)

    def policy(self, greedy: bool = False, seed: int = 0, best: bool = False, bonus: Bonus | None = None) -> Policy:
        """The newest policy, or with `best` the one that scored highest in an evaluation during training.

        `bonus` is needed only where the run used SOFE together with a bonus of the user's own.
        """
        manifest = self._folder.manifest
        return Policy(self._actor(bonus, greedy, checked("seed", seed, Seed), best), manifest.spec, manifest.atari)

    def _actor(self, bonus: Bonus | None, greedy: bool, seed: int, best: bool) -> Actor:
        return load_actor(self._folder, policy_learner(self._folder, bonus or self._bonus), greedy, seed, best)

    def encoder(self) -> Encoder:
        """The encoder that the bonus learned, or if it has none, the policy's."""
        return Encoder(self._folder)

    def evaluate(
        self,
        episodes: int | None = None,
        *,
        seed: int = 0,
        greedy: bool = False,
        best: bool = False,
        video: PathLike | None = None,
        env: Any = None,
        wrappers: Sequence[str] = (),
        backend: Backend | None = None,
        bonus: Bonus | None = None,
    ) -> Evaluation:
        """Play whole episodes. `video` records one more, to an MP4 or GIF file."""
        given = {"--episodes": episodes, "--seed": seed or None, "--video": video, "--backend": backend}
        words = [word for flag, value in given.items() if value is not None for word in (flag, str(value))]
        command = shlex.join(["eval", *words, *["--greedy"] * greedy, *["--best"] * best])
        count = checked("episodes", self.settings.eval.episodes if episodes is None else episodes, Count)
        seed, max_steps = checked("seed", seed, Seed), self.settings.eval.max_steps
        if video is not None:
            videos.check_possible(Path(video))
        env = self._env if env is None else env
        source = reopen_env(self._folder, command, env, wrappers or self._wrappers, backend)
        actor = self._actor(bonus, greedy, seed, best)
        with contextlib.closing(source.open(min(count, source.copies))) as copies:
            evaluation = play(copies, actor, count, seed, max_steps)
        if video is not None:
            with contextlib.closing(source.open(1, drawing=True)) as single:
                shown = videos.record(Path(video), single, source.spec, actor, derive(seed, "video"), max_steps)
            log.info("Wrote %s: an episode of %d steps with return %.4g.", video, shown.lengths[0], shown.returns[0])
        return evaluation


def load_actor(folder: Folder, learner: Learner, greedy: bool, seed: int, best: bool = False) -> Actor:
    if best and not folder.best.exists():
        raise UsageError(f"{folder.path} has no best checkpoint. Train with eval.every to keep one.")
    template, actor = learner.policy_part(learner.shapes()), Actor(learner, greedy)
    stored = checkpoints.read(template, folder.best if best else folder.latest(), "learner/", folder.path)
    actor.load(stored, derive(seed, "act"))
    return actor


def load(run: PathLike) -> Run:
    """Open a run folder. This runs none of the code that the run names."""
    return Run(run)


def evaluate(run: PathLike, episodes: int | None = None, **options: Any) -> Evaluation:
    """`intrigue eval`. The options are those of `Run.evaluate`."""
    return (run if isinstance(run, Run) else Run(run)).evaluate(episodes, **options)
