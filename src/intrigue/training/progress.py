"""How far a run has come."""

import dataclasses

import msgspec

from intrigue.runs import checkpoints
from intrigue.runs.folder import Folder
from intrigue.runs.settings import Settings
from intrigue.training.episodes import Episodes


@dataclasses.dataclass
class Progress:
    """What a checkpoint holds besides arrays."""

    steps: int = 0
    seconds: float = 0.0
    steps_per_second: float | None = None
    episodes: Episodes = dataclasses.field(default_factory=Episodes)
    eval_return: float | None = None
    solved: bool = False
    solved_at_steps: int | None = None
    """When `eval.solved_at` was met. `solved` is about `until_return`, which also ends the run."""
    episodes_at_last_check: int = 0
    metrics_size: int = 0
    unlogged: dict[str, float] | None = None
    """The last iteration's metrics, if the run stopped before it had been evaluated and logged."""

    def is_finished(self, settings: Settings) -> bool:
        is_solved = self.solved and settings.until_return is not None
        return self.unlogged is None and (is_solved or self.steps >= settings.steps)

    def steps_to_solve(self, settings: Settings) -> int | None:
        if settings.until_return is None:
            return self.solved_at_steps
        return self.steps if self.solved else None

    @staticmethod
    def of(folder: Folder) -> "Progress":
        return (
            msgspec.convert(checkpoints.load_progress(folder.latest()), Progress)
            if folder.checkpoints()
            else Progress()
        )


class Speed:
    """Steps a second. The first iteration runs on cold buffers, so it counts only until there is a second."""

    def __init__(self) -> None:
        self._iterations, self._steps, self._seconds = 0, 0, 0.0

    def add(self, steps: int, seconds: float) -> float:
        if self._iterations == 1:
            self._steps, self._seconds = 0, 0.0
        self._iterations, self._steps, self._seconds = (
            self._iterations + 1,
            self._steps + steps,
            self._seconds + seconds,
        )
        return self._steps / self._seconds
