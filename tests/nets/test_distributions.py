import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from support import spec_of

from intrigue.nets.distributions import ActionHead, Categorical, Gaussian, random_actions

EVEN = np.linspace(0, 1, 1000, endpoint=False, dtype=np.float32)[:, None] + np.float32(0.0005)
EXTREMES = np.float32([[0], [1 - 2**-24]])


def test_choices_are_sampled_with_their_probabilities():
    policy = Categorical(jnp.log(jnp.full((1000, 1, 4), jnp.array([0.1, 0.6, 1e-20, 0.3]))))
    actions = policy.sample(EVEN)
    assert np.bincount(actions[:, 0]).tolist() == [100, 600, 0, 300]
    np.testing.assert_allclose(np.unique(np.exp(policy.log_prob(actions))), [0.1, 0.3, 0.6], rtol=1e-5)


def test_a_gaussian_has_its_mean_deviation_and_entropy():
    policy = Gaussian(jnp.full((1000, 1), 3.0), jnp.log(jnp.array([2.0])))
    actions = policy.sample(EVEN)
    np.testing.assert_allclose([actions.mean(), actions.std()], [3, 2], rtol=0.01)
    np.testing.assert_allclose(-policy.log_prob(actions).mean(), policy.entropy()[0], rtol=0.01)
    assert np.isfinite(Gaussian(jnp.zeros((2, 1)), jnp.zeros(1)).sample(EXTREMES)).all()


def test_the_most_extreme_noise_gives_options_that_exist():
    actions, noise = spec_of(spaces.Discrete(2), spaces.MultiDiscrete([3, 50, 1])).actions, EXTREMES.repeat(3, 1)
    policy = ActionHead(jax.random.key(0), 4, actions)(jnp.ones((2, 4)))
    assert policy.sample(noise).tolist() == random_actions(noise, actions).tolist() == [[0, 0, 0], [2, 49, 0]]
