import jax
import numpy as np
import pytest
from gymnasium import spaces
from support import Scorer, batch_of, spec_of, trees_equal

from intrigue.bonuses import RND, NovelD, parse

FRAMES = spec_of(spaces.Box(0, 255, (36, 36), np.uint8), frames=4)
VECTORS = spec_of(spaces.Box(-np.inf, np.inf, (4,)))
STATES = spec_of(spaces.Discrete(10))


def frames(seed):
    return np.random.default_rng(seed).integers(256, size=(5, 2, 4, 36, 36), dtype=np.uint8)


def vectors(seed, copies=1):
    return np.random.default_rng(seed).normal(size=(9, copies, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def trained():
    scorer = Scorer(RND(predictor_hidden=(32,)), FRAMES, copies=2).prepare(batch_of(frames(0)))
    start = scorer.state
    scorer.update(batch_of(frames(0)), times=150)
    return start, scorer


def test_every_layer_of_the_predictor_learns_and_the_target_never_does(trained):
    start, scorer = trained
    assert trees_equal(start.target, scorer.state.target)
    assert not any(jax.tree.leaves(jax.tree.map(np.array_equal, start.predictor, scorer.state.predictor)))


def test_trained_frames_score_below_unseen_ones(trained):
    assert 2 * trained[1].score(batch_of(frames(0))).max() < trained[1].score(batch_of(frames(1))).min()


def test_older_stacked_frames_make_no_difference(trained):
    altered = frames(2)
    altered[:, :, :3] = 0
    np.testing.assert_array_equal(trained[1].score(batch_of(altered)), trained[1].score(batch_of(frames(2))))


def test_constant_pixels_stay_finite(trained):
    flat = batch_of(np.full_like(frames(0), 77))
    scorer = Scorer(RND(), FRAMES, copies=2).prepare(flat)
    assert np.isfinite(scorer.score(flat)).all()
    assert np.isfinite(scorer.score(batch_of(frames(0)))).all()


def test_the_bonus_is_the_mean_squared_error_on_the_standardised_arrival():
    states = 1e4 + 50 * vectors(0)
    scorer = Scorer(RND(), VECTORS).prepare(batch_of(states))
    states[3] += 1e4
    seen = 1e4 + 50 * vectors(0)[1:, 0]
    x = {"obs": np.clip((states[1:, 0] - seen.mean(0)) / seen.std(0), -5, 5)}
    expected = np.square(scorer.state.predictor(x) - scorer.state.target(x)).mean(-1)
    np.testing.assert_allclose(scorer.score(batch_of(states))[:, 0], expected, rtol=1e-2)


def test_a_doubled_batch_leaves_the_loss_unchanged():
    once, twice = (Scorer(RND(), VECTORS, n).update(batch_of(vectors(0).repeat(n, 1)))["rnd_loss"] for n in (1, 2))
    assert once == pytest.approx(twice, rel=1e-4)


def test_noveld_pays_the_rise_in_novelty_on_first_visits():
    path = [0, 1, 2, 1, 3, 0, 4, 5, 6]
    scorer = Scorer(NovelD(alpha=0.9), STATES)
    scorer.update(batch_of(np.array([0, 2, 2, 5, 5, 2, 2, 5, 5])[:, None]), times=10)
    x = {"obs": np.eye(10, dtype=np.float32)[path]}
    novelty = np.linalg.norm(scorer.state[0].predictor(x) - scorer.state[0].target(x), axis=-1)
    rise = novelty[1:] - 0.9 * novelty[:-1]
    expected = np.maximum(rise, 0) * [state not in path[: step + 1] for step, state in enumerate(path[1:])]
    assert rise[1] < 0 < rise[2]
    np.testing.assert_allclose(scorer.score(batch_of(np.array(path)[:, None]))[:, 0], expected, rtol=1e-2)


def test_sums_and_products_combine_raw_bonuses_and_resets_spare_the_predictor():
    batch = batch_of(np.array([[0, 1, 1, 2, 1]]).T, resets={(2, 0): 0})
    scorer = Scorer(parse("rnd*first_visit + 0.1*counts"), STATES)
    distillation = scorer.state[0][0]
    error = np.asarray(RND().embed(distillation, {"obs": np.array([1, 1, 2, 1])}).error)
    expected = error * [1, 0, 1, 1] + 0.1 / np.sqrt([1, 2, 1, 1])
    np.testing.assert_allclose(scorer.score(batch)[:, 0], expected, rtol=1e-2)
    assert trees_equal(distillation, scorer.state[0][0])
