import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from bsuite.environments import deep_sea as bsuite

from intrigue.envs import DeepSea

SIZE = 6


@pytest.fixture(scope="module")
def dives():
    sea, key = DeepSea(SIZE), jax.random.key(0)

    def advance(state, action):
        state, *results = sea.step(key, state, action)
        return state, results

    plans = jnp.array(list(itertools.product([0, 1], repeat=SIZE)))
    return jax.device_get(jax.vmap(lambda plan: jax.lax.scan(advance, sea.reset(key)[0], plan)[1])(plans))


def test_exactly_one_plan_finds_the_treasure_and_it_is_no_constant_action(dives):
    returns = dives[1].sum(1)
    (best,) = np.flatnonzero(returns > 0)
    assert returns[best] == pytest.approx(0.99)
    assert 0 < best < 2**SIZE - 1
    assert (returns == 0).sum() == 1
    assert returns.mean() == pytest.approx(2**-SIZE - 0.005, abs=1e-6)


def test_the_diver_sinks_a_row_a_step_and_ends_on_a_blank(dives):
    obs, _, terminated, truncated = dives
    assert (obs.sum(-1) == np.eye(SIZE, k=1)).all()
    assert (terminated == (np.arange(SIZE) == SIZE - 1)).all()
    assert not truncated.any()


@pytest.mark.parametrize("size", [10, 14, 20, 24, 30])
@pytest.mark.parametrize("mapping_seed", [0, 7, 42])
def test_it_matches_bsuite_step_for_step(size, mapping_seed):
    ours, theirs = DeepSea(size, mapping_seed), bsuite.DeepSea(size, mapping_seed=mapping_seed)
    step, key, random = jax.jit(ours.step), jax.random.key(0), np.random.default_rng([size, mapping_seed])
    returns = []
    # Random play keeps to the left, so the episodes range from always right, through random, to always left.
    for chance_of_right in 1, 0.95, 0.9, 0.8, 0.7, 0.5, 0.5, 0.5, 0, 1:
        (state, obs), expected, total = ours.reset(key), theirs.reset(), 0
        np.testing.assert_array_equal(obs, expected.observation, strict=True)
        while not expected.last():
            right = int(ours.right_action[int(state.row), int(state.column)])
            action = right if random.random() < chance_of_right else 1 - right
            state, obs, reward, terminated, truncated = step(key, state, action)
            expected = theirs.step(action)
            np.testing.assert_array_equal(obs, expected.observation, strict=True)
            assert float(reward) == pytest.approx(expected.reward, rel=1e-6)
            assert (terminated, truncated) == (expected.discount == 0, False)
            total += expected.reward
        returns.append(total)
    assert [returns[0], *returns[-2:]] == pytest.approx([0.99, 0, 0.99])
