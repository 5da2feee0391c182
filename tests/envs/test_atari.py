"""The three backends must be the same game."""

import contextlib

import gymnasium as gym
import numpy as np
import pytest

from intrigue.envs import source as sources
from intrigue.envs.atari import ROOM, shrink_screens
from intrigue.envs.settings import AtariSettings, EnvSettings
from intrigue.envs.source import locate

MONTEZUMA = "ALE/MontezumaRevenge-v5"


def play(game, backend, actions, sticky=0.0, seed=0, idle_frame=False, **settings):
    source = locate(game, EnvSettings(backend=backend, atari=AtariSettings(sticky_actions=sticky), **settings))
    with contextlib.closing(source.open(1, [ROOM])) as env:
        start = env.reset(seed)["obs"][0]
        if idle_frame:
            env._backend._envs[0].unwrapped.ale.act(0)
        outcomes = []
        for action in actions:
            outcomes.append(env.step(np.array([[action]])))
            if outcomes[-1].first[0]:
                break
    return start, outcomes


@pytest.mark.parametrize("game", [MONTEZUMA, "ALE/SpaceInvaders-v5"])
@pytest.mark.parametrize("backend", ["ale", "envpool"])
def test_a_whole_game_matches_gymnasiums(game, backend):
    actions = np.random.default_rng(0).integers(6, size=1000).repeat(4)
    _, theirs = play(game, "gymnasium", actions, idle_frame=backend == "envpool")
    start, ours = play(game, backend, actions)
    assert start.shape == (4, 84, 84)
    assert not start[:3].any()
    assert ours[-1].terminated[0]
    assert [step.reward[0] for step in ours] == [step.reward[0] for step in theirs]
    assert game == MONTEZUMA or max(step.reward[0] for step in ours) > 1  # the score is not clipped
    for our_step, their_step in zip(ours[:-1], theirs[:-1], strict=True):
        assert np.abs(our_step.obs["obs"][0, -1] - their_step.obs["obs"][0, -1].astype(int)).max() <= 1


@pytest.mark.parametrize("backend", ["gymnasium", "ale", "envpool"])
def test_only_sticky_actions_make_seeds_differ_and_the_cap_truncates(backend):
    def frames(sticky, seed):
        outcomes = play(MONTEZUMA, backend, [3, 4] * 40, sticky, seed, max_steps=50)[1]
        assert (len(outcomes), outcomes[-1].truncated[0], outcomes[-1].terminated[0]) == (50, True, False)
        return np.array([step.arrival["obs"] for step in outcomes])

    assert np.array_equal(frames(0.0, 1), frames(0.0, 2))
    assert not np.array_equal(frames(None, 1), frames(None, 2))  # the id's own 0.25


@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_the_room_follows_the_player(backend):
    assert {step.info[ROOM][0] for step in play(MONTEZUMA, backend, [0] * 5)[1]} == {1}
    assert len({step.info[ROOM][0] for step in play("ALE/Pitfall-v5", backend, [4] * 60)[1]}) > 1


def test_without_envpool_ale_serves_unless_rooms_are_wanted(monkeypatch):
    monkeypatch.setattr(sources, "installed", lambda module: False)
    rooms = EnvSettings(atari=AtariSettings(rooms=True))
    assert locate(MONTEZUMA, EnvSettings()).settings.backend == locate("ALE/Pong-v5", rooms).settings.backend == "ale"
    assert locate(MONTEZUMA, rooms).has_rooms


def test_a_raw_screen_shrinks_to_the_training_frame():
    start, _ = play(MONTEZUMA, "gymnasium", [])
    screen, _ = gym.make(MONTEZUMA).reset(seed=0)
    assert np.abs(shrink_screens(screen[None])[0] - start[-1].astype(int)).max() <= 1


def test_ram_is_a_plain_vector():
    (field,) = locate("ALE/Pong-v5", EnvSettings(kwargs={"obs_type": "ram"})).spec.fields
    assert (field.kind, field.stacked_shape) == ("vector", (128,))
