"""Probe environments, whose right values and actions are known."""

import dataclasses

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces
from support import QUICK, Aim, Counter, JaxCounter, Trainer, spec_of, trees_equal

from intrigue.agents import AGENTS, PPO
from intrigue.bonuses import RND, Bonus, Counts
from intrigue.envs import Environment


class Constant(Bonus):
    def step(self, state, memory, transition):
        return memory, 1.0


class Recall(Environment):
    """Shows a cue, then two blanks, and pays for naming the cue at the end."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, key):
        cue = jax.random.randint(key, (), 0, 2)
        return (cue, 0), cue

    def step(self, key, state, action):
        cue, time = state
        return (cue, time + 1), 2, (time == 2) & (action == cue), time == 2, False


class Stay(gym.Env):
    """Starts in state 0 or 1 and moves to 1, where it is paid 1 a step. Every episode is cut after a step."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.integers(2)
        return self.state, {}

    def step(self, action):
        return 1, float(self.state), False, True, {}


def test_each_stream_has_its_own_discount_and_ending():
    discounts = {"extrinsic_discount": 0.5, "intrinsic_discount": 0.8, "intrinsic_episodic": False}
    trainer = Trainer(JaxCounter(), dataclasses.replace(QUICK, learning_rate=0.003), Constant(), **discounts).iterate(
        400
    )
    extrinsic, intrinsic = trainer.values(0, 1, 2)
    np.testing.assert_allclose(extrinsic, [1.75, 1.5, 1], atol=0.1)
    np.testing.assert_allclose(intrinsic, trainer.metrics["intrinsic_reward"] / (1 - 0.8), rtol=0.1)


@pytest.mark.parametrize(("is_terminal", "expected"), [(False, [1, 2]), (True, [0, 1])])
def test_a_time_limit_bootstraps_from_the_last_observation(is_terminal, expected):
    trainer = Trainer(Stay, extrinsic_discount=0.5, time_limit_is_terminal=is_terminal).iterate(80)
    np.testing.assert_allclose(trainer.values(0, 1)[0], expected, atol=0.1)


@pytest.mark.parametrize(
    ("space", "target"),
    [
        (spaces.Discrete(3, start=-1), -1),
        (spaces.Box(10, 30, (1,)), [25]),
        (spaces.MultiDiscrete([2, 3]), [1, 2]),
        (spaces.MultiBinary(3), [1, 0, 1]),
    ],
    ids=str,
)
def test_it_finds_the_best_action_in_every_action_space(space, target):
    trainer = Trainer(Aim(space, target), dataclasses.replace(QUICK, entropy=0))
    assert trainer.iterate().played.reward.mean() < -0.7
    assert trainer.iterate(150).played.reward.mean() > -0.3


@pytest.mark.parametrize(("recurrent", "low", "high"), [(True, 0.9, 1), (False, 0.3, 0.7)])
def test_only_a_recurrent_agent_recalls_a_cue(recurrent, low, high):
    played = Trainer(Recall(), dataclasses.replace(QUICK, recurrent=recurrent, memory=16), copies=32).iterate(80).played
    assert low <= played.reward[played.ended].mean() <= high


def test_training_sees_the_probabilities_that_acting_recorded():
    agent = dataclasses.replace(QUICK, recurrent=True, shared=False, memory=8, learning_rate=0)
    trainer = Trainer("Pendulum-v1", agent, copies=4)
    assert all(abs(trainer.iterate().metrics["kl"]) < 1e-6 for _ in range(27))
    assert trainer.played.reward.size * 27 > 4 * 200  # past an episode's end


@pytest.mark.parametrize("agent", ["ppo", "a2c"])
def test_the_bonus_reaches_the_policy(agent):
    policies = []
    for weight in 0, 1:
        schedule = [[1e6, weight], [2e6, 1]]  # the same network in both
        policies.append(
            Trainer("intrigue/DeepSea-4", AGENTS[agent](), RND(), intrinsic=schedule).iterate().network.policy
        )
    assert not trees_equal(*policies)


def test_curiosity_alone_never_sees_the_tasks_reward():
    def scaled(factor):
        return lambda: gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: factor * reward)

    assert trees_equal(
        *(Trainer(scaled(factor), bonus=Counts(), extrinsic=0).iterate(2).network for factor in (1, -50))
    )


def test_every_layer_learns():
    class Pictures(JaxCounter):
        observation_space, action_space = spaces.Box(0, 1, (16, 16, 3)), spaces.Box(-1, 1, (2,))

        def reset(self, key):
            return 0, jax.random.uniform(key, (16, 16, 3))

        def step(self, key, count, action):
            return count + 1, self.reset(key)[1], action.sum(), count == 2, False

    agent = dataclasses.replace(QUICK, recurrent=True, memory=8, shared=False, residual_heads=True)
    trainer = Trainer(Pictures(), agent, Constant(), copies=4)
    before = trainer.network
    assert not any(jax.tree.leaves(jax.tree.map(np.array_equal, before, trainer.iterate().network)))


@pytest.mark.parametrize("rollout", [25, 250])
def test_a_schedule_counts_environment_steps(rollout):
    agent = dataclasses.replace(QUICK, rollout=rollout)
    trainer = Trainer(JaxCounter(), agent, Constant(), copies=10, intrinsic=[[0, 1], [10_000, 0]])
    assert trainer.iterate(500 // rollout).metrics["intrinsic_weight"] == pytest.approx(0.5)
    assert trainer.iterate(500 // rollout).metrics["intrinsic_weight"] == 0


def test_a_rollout_of_nothing_but_resets_changes_nothing():
    env = gym.vector.SyncVectorEnv([lambda: Counter(length=1)])
    trainer = Trainer(env, dataclasses.replace(QUICK, rollout=1), RND() + Counts(), copies=1).iterate()
    before = jax.tree.map(np.array, trainer.state)
    assert not trainer.iterate().played.valid.any()
    assert trees_equal(before, trainer.state)
    assert np.isfinite(jax.tree.leaves(trainer.metrics)).all()


def test_defaults_follow_the_spaces():
    assert PPO.defaults(spec_of(spaces.Box(0, 255, (4, 84, 84), np.uint8)))["learning_rate"] < PPO().learning_rate
    assert PPO.defaults(spec_of(spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (1,))))["entropy"] == 0
