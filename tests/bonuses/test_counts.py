import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from support import Scorer, batch_of, continuing, spec_of

from intrigue import UsageError
from intrigue.bonuses import Counts, FirstVisit
from intrigue.core.tables import Table
from intrigue.envs.host import read_batch
from intrigue.nets.cells import Cells

STATES = spec_of(spaces.Discrete(10))


def visits(rewards):
    return np.round(rewards**-2.0).astype(int).T.tolist()


def cells_of(space, observations, **options):
    fields = spec_of(space).fields
    cells = Cells(jax.random.key(0), fields, **{"bins": 20, "exact": False, **options})
    prints = jax.jit(Cells.__call__)(cells, read_batch(fields, np.asarray(observations, space.dtype)))
    return [tuple(row) for row in prints.tolist()]


def test_episodic_counts_include_the_start_and_keep_copies_apart():
    batch = batch_of(np.array([[0, 1, 1, 0, 1], [1, 0, 2, 3, 2]]).T)
    assert visits(Scorer(Counts(), STATES, copies=2).score(batch)) == [[1, 2, 2, 3], [1, 1, 1, 2]]
    assert Scorer(FirstVisit(), STATES, copies=2).score(batch).T.tolist() == [[1, 0, 0, 0], [1, 1, 1, 0]]


def test_episodic_counts_outlast_a_rollout():
    scorer, batch = Scorer(Counts(), STATES), batch_of([[0], [1], [1]])
    scorer.score(batch)
    assert visits(scorer.score(continuing(batch))) == [[3, 4]]


def test_the_last_observation_is_scored_and_only_its_copy_forgets():
    batch = batch_of(np.array([[0, 1, 9, 1], [0, 1, 1, 1]]).T, resets={(1, 0): 0})
    assert visits(Scorer(Counts(), STATES, copies=2).score(batch)) == [[1, 1, 1], [1, 2, 3]]


def test_global_counts_outlast_episodes_and_include_copies_that_arrive_together():
    batch = batch_of(np.array([[0, 1, 1, 1], [0, 1, 2, 0], [0, 5, 1, 2]]).T, resets={(1, 0): 0})
    assert visits(Scorer(Counts(scope="global"), STATES, copies=3).score(batch)) == [[2, 4, 5], [2, 1, 1], [1, 4, 2]]


def test_keys_choose_what_is_counted():
    spec = spec_of(spaces.Dict(position=spaces.Discrete(5), clock=spaces.Discrete(5)))
    batch = batch_of({"position": [[0], [1], [1]], "clock": [[0], [1], [2]]})
    assert visits(Scorer(Counts(), spec).score(batch)) == [[1, 1]]
    assert visits(Scorer(Counts(keys=["position"]), spec).score(batch)) == [[1, 2]]
    with pytest.raises(UsageError, match="Did you mean 'position'"):
        Scorer(Counts(keys=["postion"]), spec)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, np.int32, bool])
@pytest.mark.parametrize("shape", [(900,), (50, 50)])
def test_one_hot_states_are_exact_whatever_their_dtype(dtype, shape):
    states = np.eye(np.prod(shape))[:900].reshape(-1, *shape)
    prints = cells_of(spaces.Box(0, 1, shape, dtype), [*states, states[0]])
    assert len(set(prints)) == 900
    assert prints[0] == prints[-1]


@pytest.mark.parametrize("space", [spaces.Box(0, 255, (7, 7, 3), np.uint8), spaces.Box(-np.inf, np.inf, (7, 7, 3))])
def test_symbolic_grids_that_differ_in_one_code_are_told_apart(space):
    grids = [(2 + change * row).reshape(7, 7, 3) for row in np.eye(147) for change in (1, -1)]
    assert len(set(cells_of(space, grids))) == len(grids)


def test_continuous_states_share_a_cell_only_when_close():
    space, states = (
        spaces.Box(np.float32([-1.2, -0.07]), np.float32([0.6, 0.07])),
        [[0.1, 0.01], [0.101, 0.0101], [0.1, 0.03]],
    )
    here, near, faster = cells_of(space, states)
    assert here == near != faster
    assert len(set(cells_of(space, states, exact=True))) == 3


def test_wide_continuous_states_share_a_cell_only_when_close():
    random = np.random.default_rng(0)
    states = random.uniform(-1, 1, (50, 100))
    prints = cells_of(spaces.Box(-1, 1, (100,)), [*states, *(states + 1e-4 * random.normal(size=states.shape))])
    assert len(set(prints[:50])) == 50
    assert sum(here == near for here, near in zip(prints[:50], prints[50:], strict=True)) >= 45


def test_images_are_counted_by_their_coarse_look():
    plain = np.full((84, 84), 100)
    speck, block = plain.copy(), plain.copy()
    speck[40, 40], block[30:45, 30:45] = 110, 255
    prints = cells_of(spaces.Box(0, 255, (84, 84), np.uint8), [plain, speck, block])
    assert prints[0] == prints[1] != prints[2]


@pytest.mark.parametrize("space", [spaces.Box(0, 255, (40, 40), np.uint8), spaces.Box(0, 40, (40, 40), np.int32)])
def test_a_large_grid_of_symbols_is_exact_whatever_its_bounds(space):
    assert len(set(cells_of(space, 1 + 2 * np.eye(1600)[:200].reshape(-1, 40, 40)))) == 200


def test_a_few_fractions_in_a_long_one_hot_vector_are_told_apart():
    states = np.zeros((81, 1345))
    states[:, -2:] = (1 + np.array(list(np.ndindex(9, 9)))) / 10
    assert len(set(cells_of(spaces.Box(0, 1, (1345,)), states))) == 81


def test_an_unbounded_images_range_is_measured():
    images = np.random.default_rng(0).random((9, 1, 4, 4, 3), np.float32).repeat(10, 2).repeat(10, 3) / 100
    scorer = Scorer(FirstVisit(), spec_of(spaces.Box(-np.inf, np.inf, (40, 40, 3))))
    assert scorer.prepare(batch_of(images)).score(batch_of(images)).all()


def test_unbounded_states_are_measured_once():
    near_1e4 = 1e4 + np.random.default_rng(0).normal(size=(201, 1, 1)).astype(np.float32)
    scorer = Scorer(FirstVisit(scope="global"), spec_of(spaces.Box(-np.inf, np.inf, (1,))))
    assert 12 <= scorer.prepare(batch_of(near_1e4)).score(batch_of(near_1e4)).sum() <= 25
    assert scorer.prepare(batch_of(100 * near_1e4)).score(batch_of(near_1e4)).sum() == 0


add_batch = jax.jit(Table.add_batch)
count_all = jax.jit(jax.vmap(Table.count_of, (None, 0)))


@given(st.lists(st.lists(st.tuples(st.integers(0, 23), st.booleans()), min_size=16, max_size=16), max_size=4))
def test_a_table_counts_like_a_dictionary(batches):
    keys = jnp.array([[number % 4, number] for number in range(24)], jnp.uint32)
    table, expected = Table.empty(32), collections.Counter()
    for batch in batches:
        numbers, mask = map(np.array, zip(*batch, strict=True))
        table = add_batch(table, keys[numbers], mask)
        expected.update(numbers[mask].tolist())
    assert count_all(table, keys).tolist() == [expected[number] for number in range(24)]
    assert not count_all(table.cleared(), keys).any()


def test_a_full_table_keeps_its_size_and_its_frequent_states():
    frequent = jnp.full((16, 2), 7, jnp.uint32)
    table = add_batch(Table.empty(32), frequent, np.ones(16, bool))
    for keys in np.random.default_rng(0).integers(2**32, size=(2000, 16, 2), dtype=np.uint32):
        table = add_batch(table, keys, np.ones(16, bool))
    assert table.entries.size == 32 * 4
    assert table.count_of(frequent[0]) == 16
    assert table.count_of(jnp.array([1, 2], jnp.uint32)) == 0
