"""E3B and S-Max."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support import Scorer, batch_of, spec_of, trees_equal

from intrigue.bonuses import E3B, SMax
from intrigue.bonuses.e3b import Ellipsoid

ELLIPSOID = Ellipsoid(4, 0.1, is_whole=True)


@jax.jit
def walk(features):
    return jax.lax.scan(lambda own, x: (ELLIPSOID.add(own, x), ELLIPSOID.novelty(own, x)), ELLIPSOID.init(), features)


@given(st.integers(0, 10**6), st.sampled_from([0.01, 1, 30]))
def test_the_ellipsoid_matches_direct_inversion(seed, scale):
    features = scale * np.random.default_rng(seed).normal(size=(12, 4))
    factor, paid = walk(features)
    inverses = [np.linalg.inv(0.1 * np.eye(4) + features[:t].T @ features[:t]) for t in range(13)]
    np.testing.assert_allclose(paid, [x @ inverse @ x for x, inverse in zip(features, inverses, strict=False)], 2e-3)
    expected = 0.1 * inverses[-1][np.triu_indices(4)]
    np.testing.assert_allclose(ELLIPSOID.view(None, factor, None), expected, atol=2e-3 * expected.max())


def test_one_hot_features_pay_the_inverse_of_their_visits():
    np.testing.assert_allclose(walk(np.eye(4)[[0, 1, 0, 0, 1]])[1], 1 / (np.array([0, 0, 1, 2, 1]) + 0.1), 1e-5)


def test_a_long_stay_in_one_state_leaves_the_ellipsoid_positive_definite():
    factor, paid = walk(np.full((100_000, 4), 50.0))
    assert (paid > 0).all()
    assert 5e-6 < paid[-1] < 2e-5
    assert np.linalg.svd(np.asarray(factor, float), compute_uv=False).min() > 0


@pytest.mark.parametrize("bonus", [E3B(size=8), SMax()], ids=["e3b", "smax"])
def test_the_last_bonus_is_for_the_last_state_and_only_that_copy_starts_afresh(bonus):
    spec, visits = spec_of(spaces.Discrete(4)), np.array([[0, 0], [1, 1], [2, 2], [1, 1]])
    paid = Scorer(bonus, spec, copies=2).score(batch_of(visits, resets={(1, 0): 0}))
    assert paid[1, 0] == pytest.approx(paid[1, 1], rel=1e-5)
    assert paid[2, 0] == pytest.approx(paid[0, 0], rel=1e-5)
    assert paid[2, 1] < 0.9 * paid[0, 1]


@pytest.mark.parametrize("features", ["inverse", "random"])
def test_inverse_features_learn_to_tell_the_action_and_random_ones_stay(features):
    actions = np.random.default_rng(0).integers(2, size=(16, 4, 1))
    visits = np.concatenate([np.zeros((1, 4), int), actions[..., 0]])
    scorer = Scorer(E3B(features=features, learning_rate=0.01), spec_of(spaces.Discrete(2)), copies=4)
    before, metrics = scorer.state, scorer.update(batch_of(visits, actions=actions), times=20)
    assert metrics.get("inverse_accuracy") == (1 if features == "inverse" else None)
    assert trees_equal(before.embedding, scorer.state.embedding) == (features == "random")


def test_smax_pays_the_negative_log_density_of_the_earlier_states():
    states = np.random.default_rng(0).normal(100, 2, size=(30, 1, 3)).astype("f")
    paid = Scorer(SMax(floor=0.5), spec_of(spaces.Box(-np.inf, np.inf, (3,)))).score(batch_of(states))
    for step in range(5, 29):
        earlier = states[: step + 1, 0].astype(float)
        density = scipy.stats.norm.logpdf(states[step + 1, 0], earlier.mean(0), np.maximum(earlier.std(0), 0.5))
        assert paid[step, 0] == pytest.approx(-density.sum() - 3 * np.log(0.5 * np.sqrt(2 * np.pi)), rel=1e-3)


def test_smax_pays_nothing_for_standing_still_and_a_bounded_amount_for_a_leap():
    states = jnp.array([1e4, 1e4, 1e4, -1e4]).reshape(4, 1, 1)
    paid = Scorer(SMax(), spec_of(spaces.Box(-np.inf, np.inf, (1,)))).score(batch_of(states))
    assert paid[:, 0].tolist() == [0, 0, 50]
