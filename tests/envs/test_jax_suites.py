"""gymnax and Craftax hold JAX back, so these run only where they are installed."""

import contextlib
import importlib.util

import imageio_ffmpeg
import jax
import numpy as np
import pytest
from support import train

from intrigue import UsageError
from intrigue.envs.settings import EnvSettings
from intrigue.envs.source import locate


def needs(module):
    return pytest.mark.skipif(importlib.util.find_spec(module) is None, reason=f"needs the {module} extra")


def first_ending(env, **kwargs):
    with contextlib.closing(locate(env, EnvSettings(kwargs=kwargs)).open(1)) as opened:
        opened.reset(0)
        for length in range(1, 1000):
            if (outcome := opened.step(np.zeros((1, 1), np.int32))).first[0]:
                return length, outcome
    raise AssertionError("the episode never ended")


@needs("gymnax")
def test_gymnax_tells_a_fall_from_the_time_limit():
    _, fall = first_ending("gymnax/CartPole-v1")
    assert (fall.terminated[0], fall.truncated[0]) == (True, False)
    assert abs(fall.arrival["obs"][0, 2]) > 0.2 > abs(fall.obs["obs"][0, 2])
    length, limit = first_ending("gymnax/CartPole-v1", max_steps_in_episode=3)
    assert (length, limit.terminated[0], limit.truncated[0]) == (3, False, True)
    with pytest.raises(UsageError, match="Did you mean 'CartPole-v1'"):
        first_ending("gymnax/Cartpole")


@needs("gymnax")
def test_minatar_trains_by_id_and_as_an_object():
    import gymnax

    by_id = train("gymnax/Breakout-MinAtar", bonus="rnd", steps=320)
    by_object = train(gymnax.make("Breakout-MinAtar")[0], bonus="rnd", steps=320, out="object")
    assert by_id.summary()["episodes"] == by_object.summary()["episodes"] > 0
    by_id.evaluate(1, video="clip.gif")
    assert next(imageio_ffmpeg.read_frames("clip.gif"))["size"] == (300, 300)


@needs("craftax")
def test_craftax_tells_death_from_the_time_limit():
    env = locate("craftax/Craftax-Classic-Symbolic-v1", EnvSettings(kwargs={"max_timesteps": 5})).compiled
    key, step = jax.random.key(0), jax.jit(env.step)
    state, _ = jax.jit(env.reset)(key)

    def flags(**changes):
        changes = {name: getattr(state, name) * 0 + value for name, value in changes.items()}
        return tuple(map(bool, step(key, state.replace(**changes), 0)[3:5]))

    assert flags() == (False, False)
    assert flags(timestep=4) == (False, True)
    assert flags(player_health=0) == (True, False)


@needs("craftax")
@pytest.mark.slow
def test_craftax_trains_and_logs_achievements():
    key = "Achievements/collect_wood"
    run = train("craftax/Craftax-Classic-Symbolic-v1", {"env.max_steps": 8, "log.info_keys": [key]}, bonus="rnd")
    assert run.summary()["episodes"] == 8
    assert run.summary()[f"info/{key}"] is not None
