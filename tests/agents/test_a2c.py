import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from support import Counter, batch_of, newest_tensors, spec_of, trees_equal

import intrigue
from intrigue.agents import A2C
from intrigue.agents.base import Plan
from intrigue.agents.on_policy import Extras
from intrigue.core.returns import Stream


def test_an_update_is_one_step_of_rmsprop_on_the_n_step_advantage():
    plain = {"normalize_advantages": False, "normalize_returns": False, "max_gradient_norm": 0, "entropy": 0}
    agent = A2C(hidden=(), learning_rate=0.1, rmsprop_epsilon=1, **plain)
    state = agent.init(jax.random.key(0), spec_of(spaces.Discrete(3)), Plan(("extrinsic",), 1))
    state = jax.tree.map(jnp.zeros_like, state)
    batch = batch_of(np.array([[0], [1], [2]]), reward=np.array([[1.0], [2.0]]), actions=np.array([[[0]], [[1]]]))
    extras = Extras(jnp.full((2, 1), np.log(0.5)), jnp.zeros((2, 1, 1)), [None])
    streams = {"extrinsic": Stream(batch.rollout.reward, jnp.ones((2, 1)), 0.5, True)}
    network = agent.update(state, [None], batch, extras, streams, jnp.zeros(()), jax.random.key(0))[0].model.network

    def step(descent):
        return 0.1 * np.array(descent) / (np.sqrt(0.01) * np.abs(descent) + 1)

    # Both returns are 2, and each of the two steps has half the weight.
    np.testing.assert_allclose(network.values["extrinsic"].weight[:, 0], step([1, 1, 0]), rtol=1e-5)
    np.testing.assert_allclose(network.policy.output.weight, step([[0.5, -0.5], [-0.5, 0.5], [0, 0]]), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("recurrent", [False, True])
def test_it_learns_what_a_random_agent_does_not(recurrent):
    options = {"bonus": "none", "set": {"env.copies": 16}, "progress": False}
    run = intrigue.train("CartPole-v1", agent=A2C(recurrent=recurrent, memory=16), steps="80k", **options)
    control = intrigue.train("CartPole-v1", agent="random", steps="4k", **options)
    assert 15 < control.evaluate(50).mean_return < 30
    assert run.evaluate(20).mean_return > 100


class Paid(Counter):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 7.0 * action, *rest


def test_under_curiosity_atari_neither_the_score_nor_the_kind_of_ending_reaches_the_agent():
    small = {"env.copies": 2, "agent.rollout": 8, "agent.hidden": [8], "reward.warm_up": 8}
    options = {"preset": "curiosity-atari", "bonus": "dynamics(size=4)", "steps": 64, "set": small, "progress": False}
    runs = [intrigue.train(env, **options) for env in (lambda: Paid(), lambda: Counter(ending="truncated"))]
    assert trees_equal(*map(newest_tensors, runs))
    assert not runs[0].settings.reward.intrinsic_episodic


def test_another_agent_takes_the_settings_of_a_preset_that_it_has():
    settings = {"env.copies": 2, "agent.hidden": [8]}
    run = intrigue.train(lambda: Counter(), preset="icm-a2c", bonus="none", agent="ppo", steps=1, set=settings)
    assert (run.settings.agent.rollout, run.settings.agent.epochs) == (5, 3)
    assert intrigue.train(lambda: Counter(), preset="icm-a2c", bonus="none", agent="random", steps=1).steps == 20


def test_a_random_agent_needs_no_reward_and_has_no_policy_to_pass_on():
    options = {"preset": "curiosity-atari", "agent": "random", "bonus": "none", "steps": 1024, "set": {"env.copies": 4}}
    run = intrigue.train(lambda: Counter(), **options)
    assert run.summary()["mean_return"] == 3
    with pytest.raises(intrigue.UsageError, match="no policy to start from"):
        intrigue.train(lambda: Counter(), init_from=run)
