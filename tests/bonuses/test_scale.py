import jax.numpy as jnp
import numpy as np
import pytest

from intrigue.bonuses.scoring import Scale


def scaled(*rollouts, discount=0.5):
    scale, paid, sums = Scale.empty(len(rollouts[0][0])), [], []
    for bonuses in rollouts:
        scale, rewards = scale.apply(jnp.asarray(bonuses, float), jnp.ones(np.shape(bonuses), bool), discount)
        paid.append(np.asarray(rewards))
        sums.append(scale.sums.tolist())
    return scale, np.concatenate(paid), sums


def test_the_sum_runs_through_time_in_each_copy_and_across_rollouts():
    whole, paid, _ = scaled([[1, 0]] * 3)
    pieces, _, sums = scaled(*[[[1, 0]]] * 3)
    deviation = np.std([1, 1.5, 1.75, 0, 0, 0])
    assert sums == [[1, 0], [1.5, 0], [1.75, 0]]
    assert whole.moments.deviation == pytest.approx(deviation)
    assert pieces.moments.deviation == pytest.approx(deviation)
    np.testing.assert_allclose(paid, [[1 / deviation, 0]] * 3, rtol=1e-6)


def test_the_sum_is_not_what_is_paid():
    assert (scaled([[1], [0], [0]])[1][:, 0] > 0).tolist() == [True, False, False]


@pytest.mark.parametrize("factor", [1e3, 1e-9])
def test_the_bonuss_own_units_do_not_matter(factor):
    bonuses = np.random.default_rng(0).random((7, 3))
    np.testing.assert_allclose(scaled(factor * bonuses)[1], scaled(bonuses)[1], rtol=1e-4)


@pytest.mark.parametrize("bonus", [0, 3])
def test_a_batch_of_one_stays_finite(bonus):
    assert 0 <= scaled([[bonus]])[1].item() <= 100.001


def test_a_step_that_only_resets_neither_adds_nor_discounts():
    scale, _ = Scale.empty(1).apply(jnp.array([[1.0], [0], [1]]), jnp.array([[True], [False], [True]]), 0.5)
    assert (scale.sums.tolist(), scale.moments.seen) == ([1.5], 2)
