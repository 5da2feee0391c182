import jax.numpy as jnp
import numpy as np
import pytest

from intrigue.core.returns import Stream, advantages


def estimate(rewards, values, discount, *, episodic=True, final=0, terminated=0, truncated=0, valid=1, gae_lambda=1.0):
    def column(x, dtype):
        return jnp.broadcast_to(jnp.asarray(x, dtype), (len(rewards),))[:, None]

    stream = Stream(column(rewards, float), 1.0, discount, episodic)
    flags = (column(flag, bool) for flag in (terminated, truncated, valid))
    return advantages(stream, jnp.array(values, float)[:, None], column(final, float), *flags, gae_lambda)[
        :, 0
    ].tolist()


def test_a_late_reward_reaches_earlier_steps():
    assert estimate([0, 0, 1], [0, 0, 0, 0], 0.5) == [0.25, 0.5, 1]


def test_lambda_blends_in_the_values():
    assert estimate([0, 1], [0, 2, 4], 0.5, gae_lambda=0.5) == [1 + 0.25 * 1, 1]


@pytest.mark.parametrize(("terminated", "truncated", "target"), [(0, 1, 9), (1, 0, 0), (1, 1, 0)])
def test_a_time_limit_is_not_a_death(terminated, truncated, target):
    assert estimate([0], [0, 0], 0.9, final=10, terminated=terminated, truncated=truncated) == [pytest.approx(target)]


def test_only_the_episodic_stream_stops_at_a_death():
    assert estimate([0], [0, 100], 0.5, terminated=1) == [0]
    assert estimate([0], [0, 2], 0.5, terminated=1, episodic=False) == [1]


def test_endings_change_only_episodic_advantages():
    random = np.random.default_rng(0)
    rewards, values, ends = random.normal(size=9), random.normal(size=10), random.random(9) < 0.5
    for flag in "terminated", "truncated":
        assert estimate(rewards, values, 0.9, **{flag: ends}) != estimate(rewards, values, 0.9)
        endless = estimate(rewards, values, 0.9, episodic=False, **{flag: ends})
        assert endless == estimate(rewards, values, 0.9, episodic=False)


@pytest.mark.parametrize("episodic", [True, False])
def test_a_step_that_only_resets_is_passed_over(episodic):
    without = estimate([1, 2], [3, 4, 5], 0.5, terminated=[1, 0], episodic=episodic)
    padded = estimate([1, 77, 2], [3, 99, 4, 5], 0.5, terminated=[1, 0, 0], valid=[1, 0, 1], episodic=episodic)
    assert padded == [without[0], 0, without[1]]
