import contextlib

import numpy as np
import pytest
from support import located

STAND_STILL = 4


@pytest.mark.parametrize("env_id", ["envpool/MazeEasy-v0", "envpool/MazeHard-v0"])
def test_an_episode_ends_in_its_own_level_and_the_seed_fixes_the_next(env_id):
    source, random, endings = located(env_id), np.random.default_rng(0), set()
    with contextlib.closing(source.open(4)) as env:
        other, start, obs = (env.reset(seed)["obs"] for seed in (1, 0, 0))
        assert (obs == start).all() and (obs != other).any()
        for step in range(1, 501):
            actions = random.integers(15, size=(4, 1))
            actions[0] = STAND_STILL
            outcome = env.step(actions)
            assert (outcome.reward == 10 * outcome.terminated).all()
            assert outcome.truncated[0] == (step == 500)
            for copy in np.flatnonzero(outcome.first):
                last, new = outcome.arrival["obs"][copy], outcome.obs["obs"][copy]
                assert (last != obs[copy]).mean() < 0.02 < (last != new).mean()
                endings.add("terminated" if outcome.terminated[copy] else "truncated")
            obs = outcome.obs["obs"]
        assert (env.render() == obs[0].transpose(1, 2, 0)).all()
    assert endings >= ({"terminated", "truncated"} if "Easy" in env_id else {"truncated"})


def test_a_shorter_time_limit_is_kept():
    with contextlib.closing(located("envpool/MazeHard-v0", max_steps=3).open(2)) as env:
        env.reset(0)
        endings = [env.step(np.full((2, 1), STAND_STILL)).truncated.tolist() for _ in range(6)]
    assert endings == [[step % 3 == 2] * 2 for step in range(6)]
