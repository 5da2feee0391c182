"""Every backend and autoreset mode must hand the learner the same transitions."""

import functools
import gc

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from support import Counter, JaxCounter, Noise, newest_tensors, train

from intrigue.bonuses import Bonus


class Ledger(Bonus):
    """Tallies the transitions that reach each hook, by their two observations."""

    def init(self, key, spec):
        return {hook: jnp.zeros((4, 4), int) for hook in ("prepare", "record", "update")}, None

    def prepare(self, state, batch):
        return {**state, "prepare": batch.fold(self.tally, state["prepare"])}

    def record(self, state, transitions, mask):
        return {**state, "record": self.tally(state["record"], transitions, mask)}

    def step(self, state, memory, transition):
        return memory, transition.next_obs["obs"]

    def update(self, state, batch, key):
        return {**state, "update": self.tally(state["update"], batch.take(batch.shuffled(key)), True)}, {}

    @staticmethod
    def tally(table, transitions, mask):
        return table.at[transitions.obs["obs"], transitions.next_obs["obs"]].add(jnp.asarray(mask, int))


def vector(mode, cls=gym.vector.SyncVectorEnv, **options):
    return lambda: cls([Counter] * 4, autoreset_mode=mode, **options)


ENVIRONMENTS = {
    "factory": (lambda: Counter, {}),
    "truncating": (lambda: functools.partial(Counter, ending="truncated"), {}),
    "workers": (lambda: Counter, {"env.workers": 2}),
    "compiled": (JaxCounter, {}),
    "next step": (vector(AutoresetMode.NEXT_STEP), {}),
    "same step": (vector(AutoresetMode.SAME_STEP), {}),
    "disabled, reusing its buffer": (vector(AutoresetMode.DISABLED, copy=False), {}),
    "wrapped": (lambda: gym.wrappers.vector.RecordEpisodeStatistics(vector(AutoresetMode.NEXT_STEP)()), {}),
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_only_real_transitions_are_learned_from_and_episodes_are_logged_whole(name):
    make, settings = ENVIRONMENTS[name]
    # 24 steps of each copy are whole episodes whether or not a reset takes a step, but no rollout is.
    run = train(make(), {**settings, "log.info_keys": ["count"], "log.every": 1}, bonus=Ledger(), steps=96)
    episodes = 4 * (6 if name in ("next step", "wrapped") else 8)
    tensors, real = newest_tensors(run), np.eye(4, k=1, dtype=int)
    np.testing.assert_array_equal(tensors["learner/bonus/prepare"], episodes * real)
    np.testing.assert_array_equal(tensors["learner/bonus/record"], episodes * real)
    np.testing.assert_array_equal(tensors["learner/bonus/update"] > 0, real)
    assert run.summary()["episodes"] == episodes
    assert {(row["mean_return"], row["mean_length"], row["info/count"]) for row in run.metrics()} == {(3, 3, 3)}


def test_warm_up_feeds_statistics_alone_and_then_starts_fresh_episodes():
    run = train(Counter, {"reward.warm_up": 8, "log.every": 1}, bonus=Ledger(), steps=64)
    tensors = newest_tensors(run)
    assert tensors["learner/bonus/prepare"].sum() == 64
    assert np.diag(tensors["learner/bonus/record"], 1).tolist() == [12, 12, 8]
    assert [row["episodes"] for row in run.metrics()] == [0, 8]


def test_nothing_accumulates_over_2000_updates_on_ever_new_observations():
    held = {}

    def measure(row):
        gc.collect()
        held[row["steps"]] = sum(array.nbytes for array in jax.live_arrays())

    settings = {"env.copies": 1, "agent.rollout": 2, "log.every": 1000, "checkpoint.every": 1000}
    bonus = "counts(scope='global', slots=64) + counts(slots=64) + rnd(hidden=[8], features=4)"
    run = train(
        lambda: Noise(spaces.Box(-9, 9, (6,)), spaces.Discrete(2)), settings, bonus=bonus, steps=4000, callback=measure
    )
    older, newer = (path.stat().st_size for path in sorted(run.path.glob("checkpoints/step-*")))
    assert held[4000] <= held[1000]
    assert newer == pytest.approx(older, rel=0.02)
