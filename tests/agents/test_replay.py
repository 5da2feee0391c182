import functools

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support import Counter, Noise, batch_of, newest_tensors, spec_of, train

import intrigue
from intrigue.agents.q_network import replayed_returns
from intrigue.agents.replay import STEP, Replay
from intrigue.core.returns import Stream
from intrigue.core.rollout import Batch

LENGTH, COPIES, RING = 3, 2, 12
add = jax.jit(Replay.add, static_argnums=1)


def history(seed, frames, rollouts):
    """Batches in which no frame repeats and each reward names its step, with the truth about each step."""
    random, names, truth = np.random.default_rng(seed), iter(range(1, 10**6)), {}

    def start():
        return [0] * (frames - 1) + [next(names)]

    batches, now, first = [], None, None
    for _ in range(rollouts):
        if now is None or random.random() < 0.2:  # as after a resume
            now, first = [start() for _ in range(COPIES)], np.ones(COPIES, bool)
        rows, ends, firsts, rewards = [now], [], [first], []
        for _ in range(LENGTH):
            arrivals, first = [[*stack[1:], next(names)] for stack in now], random.random(COPIES) < 0.3
            truth |= {stack[-1]: step for stack, *step in zip(now, now, arrivals, first, strict=True)}
            rewards.append([stack[-1] for stack in now])
            ends += [arrival for arrival, ended in zip(arrivals, first, strict=True) if ended]
            now = [start() if ended else arrival for arrival, ended in zip(arrivals, first, strict=True)]
            rows.append(now)
            firsts.append(first)
        stacks = np.concatenate(
            [*rows, np.reshape(ends, (-1, frames)), np.zeros((LENGTH * COPIES - len(ends), frames))]
        )
        rollout = batch_of(np.zeros((LENGTH + 1, COPIES)), reward=np.array(rewards, "f")).rollout._replace(
            observations={"obs": jnp.array(stacks if frames > 1 else stacks[:, 0], "float32")},
            first=jnp.array(firsts),
            terminated=jnp.array(firsts[1:]),
        )
        batches.append(Batch.of(rollout))
    return batches, truth


@functools.partial(jax.jit, static_argnums=1)
def drawn(replay, spec):
    slots = replay.sample(jax.random.bits(jax.random.key(0), (2, 512), jnp.uint32))
    return replay.has(slots, STEP), replay.transitions(spec, slots)


@pytest.mark.parametrize(("frames", "share"), [(1, 1), (3, 1), (1, 0.5)])
@given(seed=st.integers(0, 10**6), rollouts=st.integers(1, 9))
def test_every_replayed_step_is_a_real_one_and_the_latest_are_all_there(frames, share, seed, rollouts):
    spec, (batches, truth) = spec_of(spaces.Box(0, 1e6, ()), frames=frames), history(seed, frames, rollouts)
    replay, random, chosen = Replay.empty(spec, RING * COPIES, COPIES, ()), np.random.default_rng(seed), set()
    for batch in batches:
        kept = random.random((LENGTH, COPIES)) < share
        chosen |= (latest := set(np.asarray(batch.rollout.reward)[kept]))
        replay = add(replay, spec, batch, {}, kept)
    is_step, rows = jax.device_get(drawn(replay, spec))
    assert latest <= set(rows.reward[is_step]) <= chosen
    for row in np.flatnonzero(is_step):
        obs, arrival = (np.ravel(one["obs"][row]).tolist() for one in (rows.obs, rows.next_obs))
        assert [obs, arrival, rows.terminated[row]] == truth[rows.reward[row]]


@pytest.mark.parametrize(
    ("ending", "episodic", "expected"),
    [
        ("terminated", True, [1 + 2 / 2 + 30 / 4, 2 + 4 / 2, 4, 8 + 60 / 2]),
        ("truncated", True, [1 + 2 / 2 + 30 / 4, 2 + 4 / 2 + 40 / 4, 4 + 40 / 2, 8 + 60 / 2]),
        ("terminated", False, [1 + 2 / 2 + 30 / 4, 2 + 4 / 2 + 50 / 4, 4 + 50 / 2, 8 + 60 / 2]),
    ],
)
def test_two_step_returns_by_hand(ending, episodic, expected):
    # Each observation is its own value. The episode ends at 40, and the next starts at 50.
    spec, rewards = spec_of(spaces.Box(0, 99, ())), np.array([[1.0], [2], [4], [8]])
    rollout = batch_of(np.array([[10.0], [20], [30], [40], [60]]), {(2, 0): 50}, rewards).rollout
    if ending == "truncated":
        rollout = rollout._replace(terminated=rollout.truncated, truncated=rollout.terminated)
    replay = add(Replay.empty(spec, 16, 1, ("task",)), spec, Batch.of(rollout), {"task": rewards})
    streams = {"task": Stream(rewards, jnp.ones((1, 1)), 0.5, episodic)}
    returns = replayed_returns(replay, spec, jnp.array([0, 1, 2, 4]), streams, 2, lambda obs: obs["obs"][:, None])
    np.testing.assert_allclose(returns[:, 0], expected)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_no_reset_is_stored_as_a_step_and_the_buffer_survives_a_resume(mode):
    env = gym.vector.SyncVectorEnv([Counter] * 4, autoreset_mode=mode)
    options = {"agent": "dqn", "bonus": "none", "progress": False, "set": {"agent.rollout": 5, "agent.replay": 400}}
    before = newest_tensors(intrigue.train(env, steps=40, out="run", **options))
    after = newest_tensors(intrigue.resume("run", env=env, steps=80, progress=False))
    (old, was_step), (new, is_step) = (
        (tensors["learner/agent/replay/observations/obs"], tensors["learner/agent/replay/flags"] & STEP > 0)
        for tensors in (before, after)
    )
    assert is_step.sum() == 2 * was_step.sum() == 8 * (8 if mode == "NextStep" else 10)
    np.testing.assert_array_equal(new[was_step], old[was_step])
    np.testing.assert_array_equal(np.roll(new, -1)[is_step], new[is_step] + 1)


def test_a_stacked_frame_is_stored_once_as_bytes():
    env = functools.partial(Noise, spaces.Box(0, 255, (8, 8), np.uint8), spaces.Discrete(2))
    run = train(env, {"agent.replay": 200, "env.frame_stack": 4}, agent="dqn", bonus="none")
    assert newest_tensors(run)["learner/agent/replay/observations/obs"].nbytes == 200 * 64
