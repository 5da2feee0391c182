"""Statistics of the episodes played in training, in the environment's own reward."""

import dataclasses
from typing import Any

import numpy as np

from intrigue.envs.atari import ROOM
from intrigue.envs.noisy_tv import WATCHING
from intrigue.training.driver import Played

RECENT = 100


@dataclasses.dataclass
class Episodes:
    """Holds only what JSON can, so that a checkpoint keeps it."""

    count: int = 0
    recent: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    running: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    """The return and length so far of each copy's episode."""
    rooms: list[int] = dataclasses.field(default_factory=list)
    running_rooms: dict[str, list[int]] = dataclasses.field(default_factory=dict)

    def restart(self) -> None:
        """Forget the episodes under way."""
        self.running, self.running_rooms = {}, {}

    def add(self, played: Played, info_keys: tuple[str, ...], has_rooms: bool) -> None:
        self.count += int(played.ended.sum())
        self._keep("mean_return", self._totals("return", played.reward, played.ended))
        self._keep("mean_length", lengths := self._totals("length", played.valid, played.ended))
        if WATCHING in played.info:
            self._keep("time_at_tv", self._totals("watching", played.info[WATCHING], played.ended) / lengths)
        for key in info_keys:
            values = played.info[key][played.ended]
            self._keep(f"info/{key}", values[np.isfinite(values)])
        if has_rooms:
            self._add_rooms(played.info[ROOM].astype(int), played.ended)

    def mean(self, name: str = "mean_return") -> float | None:
        return float(np.mean(self.recent[name])) if self.recent.get(name) else None

    def summary(self) -> dict[str, Any]:
        means = {name: self.mean(name) for name in ("mean_return", "mean_length", *self.recent)}
        return {"episodes": self.count, **means, **({"rooms": len(self.rooms)} if self.rooms else {})}

    def _keep(self, name: str, values: Any) -> None:
        self.recent[name] = (self.recent.get(name, []) + np.asarray(values, float)[-RECENT:].tolist())[-RECENT:]

    def _totals(self, name: str, values: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """The sum over each episode that ended, in the order they did."""
        # Each copy's row is its total so far, its steps, and a 0 so that no stretch is empty.
        rows = np.pad(values.T.astype(float), ((0, 0), (1, 1)))
        rows[:, 0] = self.running.get(name, 0)
        is_start = np.pad(ended.T, ((0, 0), (2, 0)))
        is_start[:, 0] = True
        is_last, sums = np.roll(is_start, -1), np.zeros(rows.shape)
        sums[is_last] = np.add.reduceat(rows.reshape(-1), np.flatnonzero(is_start))
        self.running[name] = sums[:, -1].tolist()
        return sums[:, 1:-1].T[ended]

    def _add_rooms(self, rooms: np.ndarray, ended: np.ndarray) -> None:
        self.rooms = np.union1d(self.rooms, rooms).astype(int).tolist()
        counts = []
        for step, copy in np.ndindex(*rooms.shape):
            seen = self.running_rooms.setdefault(str(copy), [])
            if rooms[step, copy] not in seen:
                seen.append(int(rooms[step, copy]))
            if ended[step, copy]:
                counts.append(len(self.running_rooms.pop(str(copy))))
        self._keep("mean_rooms", counts)
