import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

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
