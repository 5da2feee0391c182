import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium import spaces
from support import Counter, Noise, train

import intrigue
from intrigue import UsageError


class Lottery(Counter):
    """One episode in five lasts a step and pays 1. The others last 2,000 steps and pay nothing."""

    def reset(self, **options):
        obs, info = super().reset(**options)
        self.length = 1 if self.np_random.random() < 0.2 else 2000
        return obs, info

    def step(self, action):
        _, _, terminated, truncated, info = super().step(action)
        return 0, float(self.length == 1), terminated, truncated, info


def test_short_successes_do_not_pass_for_a_solved_task():
    run = train(Lottery, {"env.copies": 50}, bonus="none", until_return=0.9, steps=800)
    summary = run.summary()
    assert summary["mean_return"] == 1
    assert summary["eval_return"] == pytest.approx(0.2, abs=0.1)
    assert not summary["solved"]


def test_a_solved_run_stops_and_resumes_only_to_a_new_total():
    run = train(Counter, until_return=3, steps=10_000)
    assert run.summary()["solved"]
    assert run.steps == 320  # the first rollout after 100 episodes
    assert run.metrics()[-1]["eval_return"] == 3
    assert intrigue.resume(run, steps=10_000).steps == 320
    assert intrigue.resume(run, steps=640, env=Counter, progress=False).steps == 640


def test_periodic_evaluation_keeps_the_best_policy():
    run = train("CartPole-v1", {"eval.every": 32, "eval.episodes": 3, "agent.learning_rate": 0.1}, steps=320)
    scores = {row["steps"]: row["eval_return"] for row in run.metrics()}
    best = intrigue.runs.checkpoints.load_progress(run.path / "checkpoints/best.safetensors")
    assert list(scores) == list(range(32, 321, 32))
    assert best == {"steps": max(scores, key=scores.get), "eval_return": max(scores.values())}
    assert best["steps"] < 320
    assert run.evaluate(10, best=True) != run.evaluate(10)


@pytest.fixture(scope="module")
def cart_pole(tmp_path_factory):
    return train("CartPole-v1", out=tmp_path_factory.mktemp("cart-pole"))


def test_evaluation_plays_the_episodes_asked_for_and_follows_its_seed(cart_pole):
    scores = cart_pole.evaluate(episodes=10, seed=1)
    assert len(scores.returns) == 10
    assert scores.returns == scores.lengths
    assert scores == intrigue.eval(cart_pole.path, episodes=10, seed=1) != cart_pole.evaluate(episodes=10, seed=2)


def test_an_endless_episode_is_cut_at_the_limit():
    assert train(lambda: Counter(length=1000), {"eval.max_steps": 7}).evaluate(2).lengths == [7, 7]


@pytest.mark.parametrize("name", ["a clip.mp4", "-new folder/clip.GIF"])
def test_videos_need_no_display(cart_pole, name, monkeypatch, tmp_path):
    monkeypatch.delenv("DISPLAY", raising=False)
    cart_pole.evaluate(1, video=name)
    about, *frames = imageio_ffmpeg.read_frames(tmp_path / name)
    assert about["size"] == (600, 400)
    assert len(set(frames)) > 5


def test_an_environment_that_cannot_draw_shows_its_image_or_says_so(tmp_path):
    run = train(lambda: Noise(spaces.Box(0, 255, (3, 9, 5), np.uint8), spaces.Discrete(2)))
    run.evaluate(1, video="seen.mp4")
    assert next(imageio_ffmpeg.read_frames("seen.mp4"))["size"] == (170, 306)
    with pytest.raises(UsageError, match=r"\.mp4 or \.gif"):
        run.evaluate(1, video="seen.txt")
    with pytest.raises(UsageError, match="no picture"):
        train(Counter, out="blind").evaluate(1, video="blind.mp4")
    assert not list(tmp_path.glob("*blind.mp4"))
