"""One stretch of training: from the newest checkpoint, or the seed, until the run ends or is stopped."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from intrigue.core.allocator import release_free_memory, reuse_large_blocks
from intrigue.core.errors import RunError
from intrigue.envs.atari import ROOM
from intrigue.envs.host import HostEnv
from intrigue.envs.source import Source
from intrigue.runs import checkpoints
from intrigue.runs.folder import Folder
from intrigue.runs.logs import Logs
from intrigue.training.actor import Actor
from intrigue.training.display import Display
from intrigue.training.driver import Driver
from intrigue.training.drivers import make_driver
from intrigue.training.episodes import RECENT
from intrigue.training.evaluation import play
from intrigue.training.learner import Learner
from intrigue.training.programs import Programs
from intrigue.training.progress import Progress, Speed
from intrigue.training.seeds import derive
from intrigue.training.visits import NAME as VISITS
from intrigue.training.visits import Visits, stored_visits

log = logging.getLogger("intrigue")

Callback = Callable[[dict[str, Any]], object]
Resource = TypeVar("Resource", Driver, HostEnv, Logs)
SOLVE_EPISODES = 100
PROBE_EPISODES, PROBE_EVERY = 8, 4096
"""Where training returns say little about the policy, a few of its own episodes prompt the check instead."""


class Session:
    def __init__(
        self, folder: Folder, source: Source, learner: Learner, programs: Programs, callback: Callback | None = None
    ) -> None:
        self._programs, self._visits = programs, Visits(stored_visits(folder))
        self._folder, self._source, self._learner, self._callback = folder, source, learner, callback
        self._settings = settings = folder.settings
        self._batch = learner.batch
        self._warm_up = math.ceil(settings.reward.warm_up / learner.agent.rollout) * self._batch
        self._actor = Actor(learner, settings.eval.greedy)
        self._eval_env: HostEnv | None = None
        self._progress, self._speeds = Progress.of(folder), {True: Speed(), False: Speed()}
        self._may_save = False
        """Whether there is unsaved work, and the state, the progress and the logs agree about it."""

    def run(self, signals: list[int], show_progress: bool = False, times_start_up: bool = True) -> None:
        """Train until the run is finished, or until `signals` has an entry."""
        try:
            self._run(signals, show_progress, times_start_up)
        except (MemoryError, jax.errors.JaxRuntimeError) as error:
            if not isinstance(error, MemoryError) and "out of memory" not in str(error).lower():
                raise
            raise RunError(
                f"Out of memory ({str(error).splitlines()[0]}). Lower env.copies, agent.rollout, agent.replay or "
                "the bonus's slots."
            ) from error

    def _run(self, signals: list[int], show_progress: bool, times_start_up: bool) -> None:
        progress, settings, self._signals = self._progress, self._settings, signals
        self._started = time.monotonic() - progress.seconds
        if progress.steps < settings.steps <= self._warm_up:
            log.warning("All steps fall in the warm-up of %d. Raise the steps or lower reward.warm_up.", self._warm_up)
        with contextlib.ExitStack() as self._cleanup:
            display = self._cleanup.enter_context(Display(settings.steps, show_progress))
            info_keys = (*settings.log.info_keys, *([ROOM] if self._source.has_rooms else []))
            self._driver = self._closing(make_driver(self._learner, self._source, info_keys, self._programs))
            self._load()
            self._compile()
            if not times_start_up:
                self._started = time.monotonic() - progress.seconds
            self._logs = self._closing(Logs(self._folder, progress.steps, progress.metrics_size))
            try:
                while not (self._signals or progress.is_finished(settings)):
                    if progress.unlogged is None:
                        self._iterate()
                    self._conclude(display)
            except (KeyboardInterrupt, RunError):
                if not self._signals:  # otherwise the signal's doing: it also reaches a user's own subprocesses
                    raise
            finally:
                # A simulator's crash costs nothing, unless the failed step had already used up the state.
                if self._may_save and not any(leaf.is_deleted() for leaf in jax.tree.leaves(self._state)):
                    self._save()

    def _closing(self, resource: Resource) -> Resource:
        return self._cleanup.enter_context(contextlib.closing(resource))

    def _crossed(self, every: int) -> bool:
        return every > 0 and self._progress.steps // every > (self._progress.steps - self._batch) // every

    def _load(self) -> None:
        self._driver.restart(derive(self._settings.seed, "env", self._progress.steps))
        start = jax.jit(lambda seed: self._learner.init(jax.random.key(seed)).placed())
        init = self._programs.get("init", lambda: start.lower(0).compile())
        if self._folder.checkpoints():
            template = {"learner": init.out_info, "env": self._driver.env_state}
            stored = checkpoints.read(template, self._folder.latest(), "", self._folder.path)
            self._state, self._driver.env_state = stored["learner"], stored["env"]
            if stored["env"] is None:
                self._progress.episodes.restart()
            return
        self._state = init(derive(self._settings.seed, "init"))
        agent, model, initial = self._learner.agent, self._state.agent.model, self._folder.initial
        if self._settings.init_from is not None:
            # A value head that the other run lacked stays as it was initialised.
            model = checkpoints.restore(model, checkpoints.flatten(model) | checkpoints.load(initial), initial)
        elif self._settings.agent.encoder_from is not None:
            embedding = checkpoints.restore(agent.embedding(model), checkpoints.load(initial), initial)
            model = agent.with_embedding(model, embedding)
        self._state = self._state._replace(agent=self._state.agent._replace(model=model))

    def _compile(self) -> None:
        """Compile before any rollout fills its buffers, so that the two never need memory at once."""
        for warming_up in {self._progress.steps < self._warm_up, False}:
            release_free_memory()
            self._driver.compile(self._state, warming_up)
        release_free_memory()
        if self._learner.spec.has_large_image and self._learner.is_brief:
            reuse_large_blocks()

    def _restart_episodes(self) -> None:
        self._driver.restart(derive(self._settings.seed, "env", self._progress.steps))
        self._progress.episodes.restart()

    def _next_stop(self) -> int:
        """The step at which something is next due. It never depends on where a resume began."""
        steps, settings = self._progress.steps, self._settings
        intervals = (
            self._driver.stride * self._batch,
            settings.log.every,
            settings.eval.every,
            settings.checkpoint.every,
        )
        due = [(steps // every + 1) * every for every in intervals if every]
        return min(stop for stop in (*due, self._warm_up, settings.steps) if stop > steps)

    def _iterate(self) -> None:
        progress, began = self._progress, time.monotonic()
        starts, warming_up = range(progress.steps, self._next_stop(), self._batch), progress.steps < self._warm_up
        seeds, steps = [derive(self._settings.seed, "train", start) for start in starts], len(starts) * self._batch
        state, played, logged = self._driver.iterate(self._state, progress.steps, seeds, warming_up)
        self._may_save = False
        is_finite = all(logged.pop("finite", ()))
        metrics = {name: float(value) for name, value in logged.items()}
        faulty = [name for name, value in metrics.items() if not math.isfinite(value)]
        if faulty or not is_finite:
            cause = "The bonus gave" if "raw_bonus" in faulty else "Training diverged, with"
            raise RunError(
                f"{cause} NaN or infinity after step {progress.steps}. Check any bonus of your own, lower the learning "
                "rate, or scale the rewards down. Saved checkpoints are intact."
            )
        self._state, progress.steps, progress.unlogged = state, progress.steps + steps, metrics
        if not warming_up:
            progress.episodes.add(played, self._settings.log.info_keys, self._source.has_rooms)
            if played.position is not None:
                self._visits.add(played.position, played.valid)
        elif progress.steps == self._warm_up:
            self._restart_episodes()
        if time.monotonic() - began > 1:  # quick iterations free little, and would pay to fault it back in
            release_free_memory()
        progress.steps_per_second = self._speeds[warming_up].add(steps, time.monotonic() - began)
        self._may_save = True

    def _conclude(self, display: Display) -> None:
        """Evaluate, log and save, as far as each is due after the last iteration."""
        progress, settings = self._progress, self._settings
        warming_up = progress.steps <= self._warm_up
        evaluated = {} if warming_up else self._evaluate_if_due()
        seconds = time.monotonic() - self._started
        row = {"steps": progress.steps, "seconds": seconds, "steps_per_second": progress.steps_per_second}
        row |= progress.episodes.summary() | (progress.unlogged or {}) | evaluated
        self._may_save, progress.unlogged = False, None
        is_logged = bool(evaluated) or progress.is_finished(settings) or self._crossed(settings.log.every)
        if is_logged:
            self._logs.write(row)
        self._may_save = True
        display.show(row, warming_up)
        if self._crossed(settings.checkpoint.every):
            self._save()
        if is_logged and self._callback:
            self._callback(row)

    def _evaluate_if_due(self) -> dict[str, float]:
        progress, settings = self._progress, self._settings
        target = None if settings.until_return is None and progress.solved_at_steps else settings.target
        # Successes end sooner than time-outs, so the training mean runs high, and only prompts a fresh evaluation.
        is_rested = (
            progress.episodes.count >= progress.episodes_at_last_check + RECENT or progress.steps >= settings.steps
        )
        mean = progress.episodes.mean()
        is_below = target is not None and mean is not None and mean < target
        is_due = self._crossed(PROBE_EVERY) or progress.steps >= settings.steps
        if is_below and is_rested and is_due and self._learner.agent.explores_apart:
            mean, self._may_save = self._evaluate(PROBE_EPISODES, offset=1), True
            if target is not None and mean < target:
                progress.episodes_at_last_check = progress.episodes.count
        is_check = target is not None and mean is not None and mean >= target and is_rested
        if not (is_check or self._crossed(settings.eval.every)):
            return {}
        episodes = SOLVE_EPISODES if is_check else settings.eval.episodes
        score = progress.eval_return = self._evaluate(episodes)
        if target is not None and episodes >= SOLVE_EPISODES:
            progress.episodes_at_last_check = progress.episodes.count
            if settings.until_return is not None:
                progress.solved = score >= target
            elif score >= target:
                progress.solved_at_steps = progress.steps
        best = self._folder.best
        if not best.exists() or score > checkpoints.load_progress(best)["eval_return"]:
            model = {"learner": self._learner.policy_part(self._state)}
            checkpoints.save(best, checkpoints.flatten(model), {"steps": progress.steps, "eval_return": score})
        return {"eval_return": score}

    def _evaluate(self, episodes: int, offset: int = 0) -> float:
        if self._eval_env is None:
            copies = min(self._source.copies, max(episodes, SOLVE_EPISODES))
            self._eval_env = self._closing(self._source.open(copies))
        seed, max_steps = (
            derive(self._settings.seed, "eval", self._progress.steps) + offset,
            self._settings.eval.max_steps,
        )
        self._actor.load(self._state, derive(seed, "act"))
        scores = play(self._eval_env, self._actor, episodes, seed, max_steps, signals=self._signals)
        self._may_save = False
        if self._source.is_shared:
            self._restart_episodes()
        return scores.mean_return

    def _save(self) -> None:
        progress, self._may_save = self._progress, False
        progress.seconds, progress.metrics_size = time.monotonic() - self._started, self._logs.sync()
        tensors = checkpoints.flatten(
            {"learner": self._state, "env": self._driver.env_state, VISITS: self._visits.rows()}
        )
        self._folder.save_checkpoint(progress.steps, tensors, dataclasses.asdict(progress))
