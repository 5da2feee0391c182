import dataclasses

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from support import Counter, JaxCounter, Noise, Scorer, batch_of, newest_tensors, spec_of, train, trees_equal

import intrigue
from intrigue import UsageError
from intrigue.agents.replay import STEP
from intrigue.bonuses import E3B, SOFE, Counts, parse
from intrigue.bonuses.expression import describe
from intrigue.bonuses.observer import Observer, Sight

GRID = spec_of(spaces.Box(0, 1, (3, 3)), read_as={"obs": "one_hot"})
WALK = np.array([[4, 4], [5, 1], [4, 1], [5, 5], [8, 5]])
BONUSES = ["counts", "first_visit", "counts(scope='global')", "e3b(size=4)", "smax", "e3b(size=4)*counts"]


def watch(bonus, spec, visits, first=None):
    """The views of each step's arrivals, and of the observations acted on."""
    observer, copies = Observer.of(bonus, spec), visits.shape[1]
    sight = Sight(observer.share(bonus.init(jax.random.key(0), spec)[0]), observer.blank(copies))
    sight, views = observer.look(sight, {"obs": visits[0]}, np.ones(copies, bool))
    arrivals, acted = [], [views]
    for step, arrival in enumerate(visits[1:]):
        ended = np.zeros(copies, bool) if first is None else first[step]
        obs = {"obs": np.where(ended.reshape(-1, *[1] * (arrival.ndim - 1)), visits[0], arrival)}
        sight, arrived, views = jax.jit(observer.step)(sight, {"obs": arrival}, obs, ended, None)
        arrivals.append(arrived)
        acted.append(views)
    return [np.array([view["<view>0"] for view in views]) for views in (arrivals, acted)]


@pytest.mark.parametrize("inner", BONUSES)
def test_it_pays_exactly_what_the_plain_bonus_does(inner):
    batch = batch_of(WALK, resets={(2, 0): 4})
    plain, wrapped = (Scorer(parse(text), GRID, copies=2).score(batch) for text in (inner, f"sofe({inner})"))
    np.testing.assert_array_equal(wrapped, plain)


@pytest.mark.parametrize("inner", ["counts", "first_visit"])
def test_a_map_is_centred_on_the_agent_and_shows_what_each_cell_would_pay(inner):
    paid, (_, acted) = (
        Scorer(parse(inner), GRID, copies=2).score(batch_of(WALK)),
        watch(parse(f"sofe({inner})"), GRID, WALK),
    )
    moves = np.diff(np.stack(np.divmod(WALK, 3), -1), axis=0)
    for step, copy in np.ndindex(*paid.shape):
        assert acted[step, copy, *(1 + moves[step, copy]) % 3, 0] == pytest.approx(paid[step, copy])


def test_a_global_map_holds_all_copies_arrivals_and_outlives_episodes():
    first = np.array([[0, 0], [1, 1], [0, 0], [0, 0]], bool)
    _, acted = watch(parse("sofe(counts(scope='global'))"), GRID, WALK, first)
    np.testing.assert_allclose(acted[2, 0, ..., 0] ** -2 - 1, [[0, 2, 0], [0, 1, 1], [0, 0, 0]], atol=1e-5)


@pytest.mark.parametrize("inner", ["counts", "e3b(size=4)", "smax"])
def test_an_episodes_last_view_is_from_before_the_reset_which_clears_one_copy(inner):
    bonus, first = parse(f"sofe({inner})"), np.array([[0, 0], [0, 0], [1, 0], [0, 0]], bool)
    (arrived, acted), (unbroken, _) = watch(bonus, GRID, WALK, first), watch(bonus, GRID, WALK)
    np.testing.assert_allclose(arrived[:3], unbroken[:3], 1e-5)
    np.testing.assert_allclose(acted[3, 0], acted[0, 0], atol=1e-5)
    np.testing.assert_allclose(arrived[3, 1], unbroken[3, 1], 1e-5)
    assert not np.allclose(arrived[3, 0], unbroken[3, 0])


def test_the_matrix_that_is_shown_gives_the_next_bonus():
    bonus = SOFE(E3B(size=3), ellipsoid="matrix")
    scorer, (_, acted) = Scorer(bonus, GRID, copies=2), watch(bonus, GRID, WALK)
    upper, features = np.zeros((3, 3)), scorer.state[0].embedding({"obs": jnp.array([8])})[0]
    upper[np.triu_indices(3)] = acted[3, 0] / 0.1
    assert features @ (upper + np.triu(upper, 1).T) @ features == pytest.approx(
        scorer.score(batch_of(WALK))[3, 0], 1e-3
    )
    np.testing.assert_allclose(watch(SOFE(E3B(size=3)), GRID, WALK)[1][3, 0], 0.1 * np.diag(upper), 1e-4)


@pytest.mark.parametrize(
    ("space", "text", "shape"),
    [
        (spaces.MultiDiscrete([5, 7]), "sofe(counts)", (5, 7, 1)),
        (spaces.Box(-1, 1, (2,)), "sofe(counts(bins=9), window=5)", (5, 5, 1)),
        (spaces.Discrete(14, start=3), "sofe(first_visit)", (5, 3, 1)),
        (spaces.Box(0, 99, (2,)), "sofe(counts)", (100, 100, 1)),
        (spaces.Box(0, 1, (4, 6)), "sofe(counts)", (4, 6, 1)),
        (spaces.Box(-np.inf, np.inf, (2,), np.int32), "sofe(counts, window=5)", (5, 5, 1)),
        (spaces.Box(-np.inf, np.inf, (4,)), "sofe(counts)", (16, 16, 1)),
    ],
)
def test_every_space_has_a_map_in_which_a_visit_marks_one_cell(space, text, shape):
    space.seed(0)
    spec = spec_of(space)
    visits = np.array([[space.sample()]] * 2, spec.fields[0].dtype)
    view = watch(parse(text), spec, visits)[1][0, 0]
    assert view.shape == shape
    assert (view < 1).sum() == 1


def test_both_drivers_and_every_reset_mode_store_the_same_views():
    def stored(env, out):
        settings = {"agent.rollout": 12, "agent.replay": 400}
        tensors = newest_tensors(train(env, settings, agent="dqn", bonus="sofe(counts + smax)", steps=48, out=out))
        replay = {name.partition("replay/")[2]: values for name, values in tensors.items()}
        rows = np.flatnonzero(replay["flags"] & STEP)[:9]
        return [
            replay[f"observations/{name}"][rows + after] for name in ("obs", "<view>0", "<view>1") for after in (0, 1)
        ]

    compiled = stored(JaxCounter(), "compiled")
    np.testing.assert_array_equal((compiled[3] < 1).sum((1, 2, 3)), [2, 3, 4] * 3)
    for index, env in enumerate([Counter, gym.vector.SyncVectorEnv([Counter] * 4, autoreset_mode="NextStep")]):
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5), stored(env, f"host-{index}"), compiled)


@pytest.mark.parametrize(
    ("agent", "bonus"), [("ppo", "sofe(e3b(size=4), ellipsoid='matrix')*rnd"), ("a2c", "sofe(counts + smax)")]
)
def test_a_saved_policy_sees_its_episodes_past_until_it_is_reset(agent, bonus):
    run = train("Pendulum-v1", {"env.frame_stack": 2}, agent=agent, bonus=bonus)
    policy, episode = intrigue.load(run).policy(greedy=True), np.random.default_rng(0).uniform(-1, 1, (6, 3))
    actions = []
    for visits in episode, episode, [*-episode[:-2], *episode[-2:]]:
        policy.reset()
        actions.append([policy(obs) for obs in visits][-1])
    np.testing.assert_array_equal(actions[0], actions[1])
    assert actions[0] != actions[2]  # the same two frames, after another past


def test_evaluation_leaves_the_counts_alone_and_the_best_policy_has_them():
    def run(out, settings):
        return train("intrigue/DeepSea-5", settings, bonus="sofe(counts(scope='global', slots=64))", out=out)

    evaluated = run("evaluated", {"eval.every": 32, "eval.episodes": 4})
    assert trees_equal(newest_tensors(evaluated), tensors := newest_tensors(run("plain", {})))
    assert tensors["learner/sight/shared/0/visits"].sum() == 64
    assert tensors["learner/agent/model/network/torsos/0/encoder/convolutions/<view>0/0/weight"].ndim == 4
    assert evaluated.evaluate(4, best=True).mean_return <= 0.99


def test_images_on_a_host_and_a_bonus_of_ones_own():
    @dataclasses.dataclass(frozen=True)
    class Inverse(Counts):
        @staticmethod
        def pay(visits):
            return 1 / visits

    space, bonus = spaces.Box(0, 255, (36, 36), np.uint8), SOFE(Inverse(slots=16) * E3B(size=4))
    assert len(train(lambda: Noise(space, spaces.Discrete(2)), bonus=bonus).evaluate(2).returns) == 2
    with pytest.raises(UsageError, match=r"policy\(bonus="):
        intrigue.load("run").policy()
    assert intrigue.load("run").policy(bonus=bonus)(space.sample()) in (0, 1)


def test_text_round_trips():
    bonus = SOFE(E3B() * Counts(scope="global"), ellipsoid="matrix") * parse("rnd")
    assert describe(bonus, defaults=False) == "sofe(e3b*counts(scope='global'), ellipsoid='matrix')*rnd"
    assert parse(describe(bonus)) == bonus


@pytest.mark.parametrize(
    ("bonus", "message"),
    [
        ("sofe(rnd)", "cannot wrap RND: it has no statistics.*weights"),
        ("sofe(e3b*noveld)", r"as in sofe\(e3b\)\*rnd"),
        ("sofe", "wraps another bonus"),
        ("sofe('e3b')", "Cannot read"),
        ("sofe(2)", "wraps another bonus"),
        ("sofe(e3b, elipsoid='matrix')", "Did you mean 'sofe.ellipsoid'"),
        ("sofe(" * 70 + "e3b" + ")" * 70, "too many parts"),
        ("e3b(size=1000000)", "GiB of it for the bonus's statistics.*Lower the bonus's size"),
        ("sofe(e3b(size=60000), ellipsoid='matrix')", "GiB of it for .*Lower"),
        ("sofe(counts(bins=30000))", "GiB of it for .*Lower"),
    ],
)
def test_refusals(bonus, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        train("MountainCar-v0", bonus=bonus)
    assert not list(tmp_path.iterdir())


def test_a_policy_is_only_continued_with_the_views_that_it_had():
    run = train(JaxCounter(), bonus="sofe(counts(slots=16))")
    with pytest.raises(UsageError, match="reads other SOFE views"):
        train(JaxCounter(), init_from=run, bonus="counts", out="next")
    with pytest.raises(UsageError, match="has no encoder"):
        run.encoder()


@pytest.mark.slow
def test_seeing_its_counts_lets_an_agent_cover_more_of_a_maze():
    settings = {"env.kwargs.goal": False, "env.kwargs.horizon": 100, "log.info_keys": ["coverage"]}
    plain, seeing = (
        intrigue.train("intrigue/Maze-Open", bonus=bonus, steps="200k", set=settings, progress=False).summary()
        for bonus in ("first_visit", "sofe(first_visit, window=5)")
    )
    assert seeing["info/coverage"] > 1.1 * plain["info/coverage"]
