import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from support import Aim, Counter, Trainer, newest_tensors, train, trees_equal

import intrigue
from intrigue import UsageError
from intrigue.agents import A2C, DQN, PPO
from intrigue.agents.decoupled import Decoupled
from intrigue.bonuses import Bonus

EXPLOITERS = [
    A2C(hidden=(16,), learning_rate=0.002, entropy=0.1),
    PPO(rollout=5, hidden=(16,), learning_rate=0.01, epochs=1, minibatches=1, recurrent=True, memory=8),
    DQN(rollout=5, hidden=(16,), learning_rate=0.01, learning_starts=0, replay=2000, batch_size=32),
]


@dataclasses.dataclass(frozen=True)
class Lure(Bonus):
    action: int

    def step(self, state, memory, transition):
        return memory, transition.action[0] == self.action


def pair(exploiter, **explorer):
    return Decoupled(rollout=5, explorer=A2C(hidden=(16,), **explorer), learner=exploiter)


@pytest.mark.parametrize("exploiter", EXPLOITERS, ids=lambda agent: type(agent).__name__)
def test_the_exploiter_learns_the_task_while_the_explorer_follows_its_bonus(exploiter):
    agent = pair(exploiter, learning_rate=0.003, entropy=0.5)
    trainer = Trainer(Aim(spaces.Discrete(3), 2), agent, Lure(0), intrinsic=300).iterate(80)
    assert (trainer.played.reward == -2).mean() > 0.5
    obs, first = {"obs": jnp.zeros(1, int)}, jnp.ones(1, bool)
    assert agent.act(trainer.state.agent.model, agent.initial_carry(1), obs, first, None)[1].tolist() == [[2]]


def test_no_bonus_reaches_the_exploiter():
    # An explorer that cannot learn takes the same steps under either bonus.
    agent = pair(EXPLOITERS[0], learning_rate=0)
    models = [Trainer(Aim(spaces.Discrete(3), 2), agent, Lure(n)).iterate(3).state.agent.model for n in (0, 1)]
    assert trees_equal(*models)


def test_an_exploiter_with_the_explorers_weights_takes_the_same_step():
    agent = pair(A2C(hidden=(16,), max_importance=10))
    trainer = Trainer(Aim(spaces.Box(-1, 1, (2,)), [0.5, 0]), agent)
    state = trainer.state.agent
    trainer.state = trainer.state._replace(agent=state._replace(model=jax.tree.map(jnp.copy, state.guide[1][0])))
    state = trainer.iterate().state.agent
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), state.model, state.guide[1][0])


def test_the_saved_policy_is_the_exploiters_and_needs_no_view():
    settings = {"agent.exploiter": "a2c", "exploiter.hidden": [8], "eval.every": 32, "eval.episodes": 2}
    run = train(Counter, settings, agent="dqn", bonus="sofe(counts(slots=16))")
    tensors = newest_tensors(run)
    assert tensors["learner/agent/model/network/torsos/0/encoder/layers/0/weight"].shape == (4, 8)
    assert "exploiter/policy_loss" in run.metrics()[-1]
    assert intrigue.load(run).policy(best=True)(0) in (0, 1)
    again = intrigue.train(Counter, config=run.path / "config.toml", progress=False)
    assert trees_equal(newest_tensors(again), tensors)
    tuned = intrigue.train(Counter, init_from=run, steps=20, bonus="none", set={"env.copies": 4}, progress=False)
    assert isinstance(tuned.settings.agent, A2C)
    assert tuned.settings.agent.hidden == (8,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent.exploiter": "sarsa"}, "choose from a2c, ppo, dqn"),
        ({"exploiter.entropy": 0}, "Name that agent in agent.exploiter"),
        ({"agent.exploiter": "dqn", "exploiter.n_stp": 2}, "Did you mean 'exploiter.n_step'"),
        ({"agent.exploiter": "dqn", "exploiter.optimism": 2}, "does not apply"),
        ({"agent.exploiter": "ppo", "reward.extrinsic": 0}, "Raise reward.extrinsic"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UsageError, match=message):
        train(Counter, settings)


def test_the_target_is_met_by_the_exploiter_however_little_the_explorer_scores():
    settings = {"agent.epsilon": 1, "agent.exploiter": "dqn", "exploiter.learning_rate": 0.01}
    env, options = Aim(spaces.Discrete(3), 2), {"agent": "dqn", "bonus": "none", "until_return": -0.1}
    summary = train(env, settings, steps=40_000, **options).summary()
    assert summary["mean_return"] < -0.5
    assert summary["steps_to_solve"] == 4096
