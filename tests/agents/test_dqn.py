import dataclasses
import shutil

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from support import Aim, Counter, JaxCounter, Noise, Trainer, newest_tensors, train, trees_equal

import intrigue
from intrigue import UsageError
from intrigue.agents import DQN
from intrigue.agents.replay import STEP
from intrigue.bonuses import Counts, parse

QUICK = DQN(hidden=(32,), learning_rate=5e-3, target_rate=0.1, learning_starts=0, replay=2000, batch_size=32)


def values(trainer, *observations):
    """[heads, observations], for the first action."""
    model = trainer.state.agent.model
    return np.asarray(model.network(model.inputs, {"obs": jnp.array(observations)}))[..., 0].T


@pytest.mark.parametrize(
    ("env", "expected"),
    [(JaxCounter(), [1.75, 1.5, 1]), (lambda: Counter(ending="truncated"), None)],
    ids=["terminated", "truncated"],
)
def test_values_reach_the_discounted_returns_and_a_time_limit_bootstraps(env, expected):
    trainer = Trainer(env, dataclasses.replace(QUICK, n_step=2), extrinsic_discount=0.5).iterate(200)
    *learned, last = values(trainer, 0, 1, 2, 3)[0]
    np.testing.assert_allclose(learned, expected or [1.75 + last / 8, 1.5 + last / 4, 1 + last / 2], atol=0.05)
    assert expected or abs(last) > 0.15  # or the two cases could not be told apart


def test_it_finds_the_best_joint_action():
    trainer = Trainer(Aim(spaces.MultiDiscrete([2, 3]), [1, 2]), QUICK).iterate(60)
    action = QUICK.act(trainer.state.agent.model, None, {"obs": jnp.zeros(1, int)}, jnp.ones(1, bool), None)[1]
    assert action.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("bonus", "rescore", "is_fresh"),
    [
        ("counts(scope='global', slots=64)", True, True),
        ("counts(scope='global', slots=64)", False, False),
        ("counts(scope='global', slots=64)*counts(slots=16)", True, False),
        ("sofe(counts(scope='global', slots=64))", True, False),
    ],
)
def test_only_a_bonus_without_memory_is_scored_anew_when_replayed(bonus, rescore, is_fresh):
    agent = dataclasses.replace(QUICK, rescore=rescore, replay=8000, batch_size=256, learning_rate=2e-3)
    trainer = Trainer(JaxCounter(), agent, parse(bonus), intrinsic=1, extrinsic=0, intrinsic_discount=0).iterate(75)
    replay = trainer.state.agent.replay
    stored = replay.paid["intrinsic"][replay.flags & STEP > 0].mean()
    assert stored > 1.4 * trainer.metrics["intrinsic_reward"]
    expected = trainer.metrics["intrinsic_reward"] if is_fresh else stored
    assert trainer.metrics["q_value"] == pytest.approx(float(expected), rel=0.17)


def test_the_bonus_reaches_the_values():
    networks = [
        Trainer("intrigue/DeepSea-4", QUICK, Counts(slots=16), intrinsic=[[1e6, weight], [2e6, 1]]).iterate().network
        for weight in (0, 1)
    ]
    assert not trees_equal(*networks)


def test_optimism_picks_the_untried_action_in_training_and_never_in_evaluation():
    agent = dataclasses.replace(QUICK, optimism=100, epsilon=0, rollout=1, count_slots=64)
    trainer, tried = Trainer(Aim(spaces.Discrete(4), 2), agent, copies=1), []
    for _ in range(4):
        tried.append(-float(trainer.iterate().played.reward[0, 0]))
    assert sorted(tried) == [0, 1, 1, 2]
    model, obs = trainer.iterate(60).state.agent.model, {"obs": jnp.zeros(1, int)}
    heads = model.network.heads | {
        "optimism": jax.tree.map(lambda x: x.at[..., 0].set(99), model.network.heads["optimism"])
    }
    swayed = model._replace(network=dataclasses.replace(model.network, heads=heads))
    assert agent.act(swayed, None, obs, jnp.ones(1, bool), None)[1].tolist() == [[2]]


def test_a_balanced_replay_grows_with_the_logarithm_of_the_repeats():
    agent = dataclasses.replace(QUICK, replay_repeats=8, epsilon=1, replay=20_000, count_slots=64)
    replay = Trainer(JaxCounter(), agent).iterate(150).state.agent.replay
    assert int((replay.flags & STEP > 0).sum()) == pytest.approx(6 * 8 * (1 + np.log(150 * 64 / 6 / 8)), rel=0.25)


def test_every_kind_of_observation_and_a_saved_policy():
    observations = spaces.Dict(
        image=spaces.Box(0, 255, (36, 36, 3), np.uint8), cell=spaces.Discrete(99), vector=spaces.Box(-9, 9, (3,))
    )
    actions, settings = spaces.MultiBinary(3), {"env.frame_stack": 2, "agent.batch_size": 8}
    run = train(lambda: Noise(observations, actions), settings, agent="dqn", bonus="rnd(features=4)")
    assert run.metrics()[-1]["q_loss"] > 0
    assert actions.contains(intrigue.load(run).policy()(observations.sample()))


def test_it_takes_what_it_can_of_another_agents_config():
    config = train(Counter, bonus="none", out="ppo").path / "config.toml"
    agent = intrigue.train(Counter, config=config, agent="dqn", progress=False).settings.agent
    assert isinstance(agent, DQN)
    assert agent.hidden == (16,)


def test_a_resumed_run_matches_an_unbroken_one_replay_included():
    settings = {"agent.optimism": 1, "agent.replay_repeats": 4, "agent.count_slots": 256, "env.compact": True}
    options = {"agent": "dqn", "bonus": "sofe(counts(scope='global', slots=64))"}
    train("intrigue/DeepSea-5", settings, steps=320, **options)
    shutil.move(train("intrigue/DeepSea-5", settings, steps=96, out="broken", **options), "moved")
    assert trees_equal(newest_tensors(intrigue.resume("moved", steps=320, progress=False)), newest_tensors("run"))


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Pendulum-v1", {}, "needs discrete actions"),
        (lambda: Noise(spaces.Discrete(2), spaces.MultiBinary(70)), {}, "4,096 joint actions"),
        (Counter, {"agent.replay": 10}, "Raise it to 88"),
        (Counter, {"agent.replay_repeats": 1, "env.frame_stack": 2}, "frame stack"),
        ("ALE/Pong-v5", {"agent.replay": 10**9}, r"13,\d+\.\d GiB of it for the replay buffer.*Lower agent\.replay"),
    ],
)
def test_what_cannot_work_is_refused_before_training(env, settings, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        train(env, settings, agent="dqn")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("optimism", "solved"), [(None, True), (0, False)])
def test_the_preset_solves_a_deep_sea_and_needs_its_optimism(optimism, solved):
    settings = {} if optimism is None else {"agent.optimism": optimism, "agent.epsilon": 0.05}
    run = intrigue.train("intrigue/DeepSea-20", preset="deep-sea", set=settings, steps=60_000, progress=False)
    assert (run.evaluate(8).mean_return > 0.98) == solved


@pytest.mark.slow
def test_the_preset_knows_nothing_of_deep_sea():
    def lake():
        return gym.make("FrozenLake8x8-v1", is_slippery=False)

    assert intrigue.train(lake, preset="deep-sea", steps=100_000, until_return=1, progress=False).summary()["solved"]
