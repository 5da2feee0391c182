import contextlib

import gymnasium as gym
import numpy as np
import pytest
from support import Counter, Faulty, JaxCounter, trees_equal

from intrigue import RunError, UsageError
from intrigue.envs.settings import EnvSettings
from intrigue.envs.source import locate


def play(env, steps, seed=0, copies=3, **settings):
    source = locate(env, EnvSettings(copies=copies, **settings))
    with contextlib.closing(source.open(copies)) as opened:
        return [opened.reset(seed), *(opened.step(np.zeros((copies, 1), np.int32)) for _ in range(steps))]


def test_workers_play_exactly_what_one_process_does():
    assert trees_equal(play("CartPole-v1", 30, backend="gymnasium"), play("CartPole-v1", 30, workers=2))


@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_seeds_decide_the_episodes_and_differ_among_copies(backend):
    one, same, other = (play("CartPole-v1", 30, seed, backend=backend) for seed in (0, 0, 9))
    assert trees_equal(one, same)
    assert not trees_equal(one, other)
    assert len(np.unique(one[0]["obs"], axis=0)) == 3


@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_an_ending_shows_the_fall_and_then_the_new_start(backend):
    outcomes = play("CartPole-v1", 30, backend=backend)[1:]
    ended = [(step.arrival["obs"][i], step.obs["obs"][i]) for step in outcomes for i in np.flatnonzero(step.first)]
    assert len(ended) >= 6
    assert all(abs(fallen[2]) > 0.2 and abs(start).max() <= 0.05 for fallen, start in ended)
    assert all((step.reward == 1).all() for step in outcomes)


@pytest.mark.parametrize("env", [Counter, JaxCounter()])
def test_frames_stack_oldest_first_and_clear_between_episodes(env):
    start, *outcomes = play(env, 4, frame_stack=3)
    assert start["obs"][0].tolist() == [0, 0, 0]
    assert [step.arrival["obs"][0].tolist() for step in outcomes] == [[0, 0, 1], [0, 1, 2], [1, 2, 3], [0, 0, 1]]
    assert outcomes[2].obs["obs"][0].tolist() == [0, 0, 0]


@pytest.mark.parametrize("env", [Counter, JaxCounter(), "CartPole-v1", "envpool/CartPole-v1"])
def test_a_time_limit_truncates(env):
    outcomes = play(env, 4, max_steps=2)[1:]
    assert [bool(step.truncated[0]) for step in outcomes] == [False, True, False, True]
    assert not any(step.terminated.any() for step in outcomes)


@pytest.mark.parametrize("env", ["MountainCar-v0", "envpool/MountainCar-v0"])
def test_a_time_limit_never_lengthens_a_task(env):
    assert play(env, 200, max_steps=4500)[-1].truncated.all()


def test_arguments_and_wrappers_apply_and_rule_out_envpool():
    assert locate("MountainCar-v0", EnvSettings()).settings.backend == "envpool"
    assert locate("Pendulum-v1", EnvSettings()).settings.backend == "gymnasium"
    wrapped = play("MountainCar-v0", 1, wrappers=["gymnasium.wrappers.ClipReward(min_reward=-0.25)"])
    assert wrapped[1].reward[0] == -0.25
    assert play("CartPole-v1", 1, kwargs={"sutton_barto_reward": True})[1].reward[0] == 0


def test_procgen_runs_through_envpool():
    try:
        start, outcome = play("envpool/MazeHard-v0", 1)
    except UsageError as error:
        if "requires the system Qt 5" in str(error):
            pytest.skip("this build of EnvPool needs the system's Qt 5")
        raise
    assert start["obs"].shape == outcome.arrival["obs"].shape == (3, 3, 64, 64)


@pytest.mark.parametrize(
    ("fault", "workers", "error", "message"),
    [
        ("raises", 0, RunError, r"support.py:\d+: KeyError: 'raises'"),
        ("raises", 1, RunError, r"support.py:\d+: KeyError: 'raises'"),
        ("dies", 1, RunError, "worker died, with exit code -9"),
        ("shape", 0, UsageError, r"shape \(3,\), but its space says \(2,\)"),
        ("nan", 0, UsageError, "NaN or infinity in its observation 'obs'"),
    ],
)
def test_faults_are_named(fault, workers, error, message):
    with pytest.raises(error, match=message):
        play(Faulty, 1, workers=workers, kwargs={"fault": fault})


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("MiniGrid-KeyCorridorS3R3", {}, "Did you mean 'MiniGrid-KeyCorridorS3R3-v0'"),
        ("nowhere:Thing-v0", {}, "no module 'nowhere'"),
        ("intrigue/DeepSee-5", {}, "Did you mean 'intrigue/DeepSea-30'"),
        ("intrigue/DeepSea-0", {}, "from 1 to 256"),
        ("envpool/MazeHart-v0", {}, "Did you mean 'MazeHard-v0'"),
        ("CartPole-v1", {"kwargs": {"colour": 1}}, "unexpected keyword argument 'colour'"),
        ("CartPole-v1", {"wrappers": ["gymnasium.wrappers.Nope"]}, "Cannot find the wrapper"),
        ("CartPole-v1", {"wrappers": ["gymnasium.wrappers.NormalizeObservation"]}, "cannot save"),
        ("CartPole-v1", {"wrappers": ["a b"]}, "Cannot read the wrapper"),
        ("Pendulum-v1", {"backend": "envpool"}, "Set env.backend to gymnasium"),
        ("intrigue/DeepSea-5", {"workers": 2}, "env.workers does not apply"),
        (Counter(), {}, "Pass a factory"),
        (lambda: 3, {}, "returned a int"),
        (gym.vector.SyncVectorEnv([Counter] * 2), {"copies": 3}, "has 2"),
    ],
    ids=range(15),
)
def test_mistakes_are_named(env, settings, message):
    with pytest.raises(UsageError, match=message):
        locate(env, EnvSettings(**settings))


def test_a_factory_must_make_new_environments():
    shared = Counter()
    with pytest.raises(UsageError, match="same environment each time"):
        play(lambda: shared, 1)
