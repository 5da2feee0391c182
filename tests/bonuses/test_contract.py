"""What every bonus must do, on every kind of space."""

import jax
import numpy as np
import pytest
from gymnasium import spaces
from jax.extend.core import subjaxprs
from support import Scorer, batch_of, continuing, spec_of, trees_equal

from intrigue.bonuses import BONUSES, parse
from intrigue.bonuses.expression import resolve
from intrigue.core.rollout import Batch
from intrigue.envs.host import read_each
from intrigue.nets.distributions import random_actions

EXPRESSIONS = [
    *(name for name in BONUSES if name not in ("none", "icm", "sofe")),
    "icm(forward_gradient='both')",
    "dynamics(features='vae', learning_rate=1e-4)",
    "dynamics(features='pixels')",
    "sofe(e3b(features='random')*counts)",
    "counts(scope='global')*rnd + 0.5*first_visit",
]
EVERY_KIND = spaces.Dict(
    image=spaces.Box(0, 255, (7, 7, 3), np.uint8),
    nested=spaces.Tuple([spaces.Discrete(3), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(3)]),
    vector=spaces.Box(-np.inf, np.inf, (12,)),
)
ACTION_SPACES = [
    spaces.Box(-1, 1, (1,)),
    spaces.Box(-1, 1, (8,)),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(3),
]


def sample_batch(space, spec, steps, copies, seed=0):
    space.seed(seed)
    flat = read_each(spec.fields, [space.sample() for _ in range((steps + 1) * copies)])
    visits = {name: values.reshape(steps + 1, copies, *values.shape[1:]) for name, values in flat.items()}
    actions = random_actions(np.random.default_rng(seed).random((steps, copies, spec.actions.size)), spec.actions)
    return batch_of(visits, actions=actions)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_scores_are_finite_repeatable_and_fall_on_repeats(expression):
    spec = spec_of(EVERY_KIND)
    batch = sample_batch(EVERY_KIND, spec, steps=4, copies=2)
    scorer = Scorer(resolve(parse(expression), spec), spec, copies=2).prepare(batch)
    shapes = jax.tree.map(np.shape, (scorer.state, scorer.memory))
    before = scorer.state, scorer.memory
    fresh = scorer.score(batch, keep=False)
    assert fresh.shape == (4, 2)
    assert np.isfinite(fresh).all()
    assert (fresh >= 0).all()
    assert trees_equal(before, (scorer.state, scorer.memory))
    np.testing.assert_array_equal(scorer.score(batch), fresh)
    scorer.update(batch, times=5)
    assert scorer.score(continuing(batch)).mean() < fresh.mean()
    assert jax.tree.map(np.shape, (scorer.state, scorer.memory)) == shapes


@pytest.mark.parametrize("actions", ACTION_SPACES, ids=str)
def test_every_other_action_space(actions):
    space = spaces.Box(-1, 1, (3,))
    spec = spec_of(space, actions)
    batch = sample_batch(space, spec, steps=1, copies=8)
    everything = resolve(parse("+".join(name for name in BONUSES if name != "sofe")), spec)
    scorer = Scorer(everything, spec, copies=8)
    assert (scorer.score(batch) > 0).all()
    assert np.isfinite(jax.tree.leaves(scorer.update(batch))).all()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_first_weights_need_no_batched_factorisation_which_can_deadlock(expression):
    def ranks(jaxpr):
        yield from (equation.invars[0].aval.ndim for equation in jaxpr.eqns if equation.primitive.name == "qr")
        for inner in subjaxprs(jaxpr):
            yield from ranks(inner)

    spec = spec_of(EVERY_KIND)
    bonus = resolve(parse(f"rnd + {expression}"), spec)
    assert set(ranks(jax.make_jaxpr(lambda key: bonus.init(key, spec))(jax.random.key(0)).jaxpr)) == {2}


def test_steps_that_only_reset_pay_nothing_and_reach_no_count_statistic_or_loss():
    space = spaces.Box(-9, 9, (1,))
    valid = np.array([[True], [False], [True]])
    results = []
    for junk in 3.0, 8.0:
        # The observation in row 2 follows a reset, so it is no step's arrival.
        batch = batch_of(np.array([0, 1, junk, 1], np.float32).reshape(4, 1, 1), valid=valid)
        batch = Batch.of(batch.rollout._replace(first=np.array([[True], [False], [True], [False]])))
        scorer = Scorer(parse("counts(scope='global') + rnd + icm"), spec_of(space)).prepare(batch)
        rewards = scorer.score(batch)
        scorer.update(batch)
        results.append((rewards, scorer.state))
    assert results[0][0][1, 0] == 0
    assert trees_equal(*results)
