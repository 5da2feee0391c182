import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import Noise, train

import intrigue
from intrigue import UsageError
from intrigue.training.seeds import derive

NESTED = spaces.Dict(
    image=spaces.Box(0, 255, (3, 8, 8), np.uint8),
    note=spaces.Text(5),
    rest=spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(3)]),
    scalar=spaces.Box(1e4, 2e4, (), np.float64),
)


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (NESTED, spaces.Discrete(3, start=-1)),
        (spaces.Discrete(5), spaces.Box(np.array([[0.1], [-np.inf]]), np.array([[0.3], [np.inf]]), dtype=float)),
        (spaces.MultiBinary([2, 2]), spaces.MultiDiscrete([[2, 3], [4, 1]])),
        (spaces.Box(-1, 1, (1,)), spaces.MultiBinary(3)),
    ],
    ids=["nested", "box", "multi-discrete", "multi-binary"],
)
def test_raw_observations_in_and_valid_actions_out(observations, actions):
    train(lambda: Noise(observations, actions), {"env.frame_stack": 2}, bonus="noveld")
    policy = intrigue.load("run").policy()
    policy.reset()
    assert all(actions.contains(policy(observations.sample())) for _ in range(20))
    batched = gym.vector.utils.batch_space(observations, 5), gym.vector.utils.batch_space(actions, 5)
    assert batched[1].contains(policy(batched[0].sample()))


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    settings = {"env.frame_stack": 3, "agent.recurrent": True, "agent.memory": 8, "agent.learning_rate": 0.05}
    return train("Pendulum-v1", settings, steps=320, out=tmp_path_factory.mktemp("pendulum"))


def test_the_policy_stacks_normalises_and_remembers_as_training_does(pendulum):
    policy, env = pendulum.policy(greedy=True), gym.make("Pendulum-v1")
    for _ in range(2):
        obs, _ = env.reset(seed=derive(5, "eval"))
        policy.reset()
        total = 0
        for _ in range(200):
            obs, reward, *_ = env.step(policy(obs))
            total += reward
        assert total == pytest.approx(pendulum.evaluate(1, seed=5, greedy=True).mean_return, rel=1e-4)


def test_a_masked_reset_clears_only_those_rows(pendulum):
    policy, obs = pendulum.policy(greedy=True), np.float32([[1, 0, 0.5]] * 2)
    fresh = policy(obs)
    policy.reset([True, False])
    assert (policy(obs) == fresh).tolist() == [[True], [False]]


def test_observation_statistics_are_saved_with_the_policy():
    def make():
        return Noise(spaces.Box(1e4, 1e4 + 12, (2,)), spaces.Discrete(2))

    model = intrigue.runs.checkpoints.load(
        max(train(make, steps=640).path.glob("checkpoints/*")), "learner/agent/model/"
    )
    np.testing.assert_allclose(model["inputs/moments/obs/mean"], 1e4 + 6, atol=0.5)
    np.testing.assert_allclose(model["inputs/moments/obs/variance"], 12, rtol=0.2)


@pytest.mark.parametrize(
    ("obs", "message"), [(np.zeros(4), r"\(4,\).*\(3,\)"), ({"a": 1}, "Cannot read"), ([0, 0, np.nan], "NaN")]
)
def test_a_wrong_observation_is_named(pendulum, obs, message):
    with pytest.raises(UsageError, match=message):
        pendulum.policy()(obs)
