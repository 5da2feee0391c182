"""Every id that `has_twin` accepts is the same task in EnvPool as in Gymnasium."""

from collections import Counter, deque
from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest

from intrigue.envs.twins import has_twin

envpool = pytest.importorskip("envpool")
pytest.importorskip("minigrid")

from minigrid.core.actions import Actions  # noqa: E402
from minigrid.core.constants import DIR_TO_VEC, OBJECT_TO_IDX  # noqa: E402
from minigrid.core.grid import Grid  # noqa: E402
from minigrid.core.world_object import WorldObj  # noqa: E402

# EnvPool gives its float32 spaces float64 bounds.
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered by casting")

TWINS = sorted(filter(has_twin, gym.registry))
FAST = {"CartPole-v1", "MiniGrid-DoorKey-5x5-v0", "MiniGrid-KeyCorridorS3R3-v0"}
GRIDS = [env_id for env_id in TWINS if env_id.startswith("MiniGrid-")]
CLASSICS = [env_id for env_id in TWINS if env_id not in GRIDS]

EMPTY, WALL, LAVA = (OBJECT_TO_IDX[name] for name in ("empty", "wall", "lava"))
HEADINGS = [(int(dx), int(dy)) for dx, dy in DIR_TO_VEC]

# With this many layouts a side, a feature that one side has in 4% of them and the other in none exceeds the limit,
# as does 43% against 57%. Chance does so for about one feature in 1.7 million.
LAYOUTS = 800
Z_LIMIT = 5.0


def each(env_ids):
    cases = [pytest.param(env_id, marks=() if env_id in FAST else pytest.mark.slow) for env_id in env_ids]
    return pytest.mark.parametrize("env_id", cases)


def make_pool(env_id, copies=1):
    return envpool.make_gymnasium(env_id, num_envs=copies, num_threads=1, seed=0)


def assert_same_ending(ours, theirs):
    terminated, truncated = theirs
    # The accepted difference: on the last allowed step EnvPool reports only truncation.
    assert (bool(ours[0][0]), bool(ours[1][0])) == (terminated and not truncated, truncated)


@pytest.mark.parametrize(
    "env_id",
    [
        "",
        "CartPole-v10",
        "my/CartPole-v1",
        "Pendulum-v1",
        "MiniGrid-DoorKey-8x8-v1",
        "MiniGrid-Fetch-5x5-N2-v0",
        "MiniGrid-MultiRoom-N6-v0",
        "MiniGrid-ObstructedMaze-2Dlh-v0",
    ],
)
def test_lookalikes_have_no_twin(env_id):
    assert not has_twin(env_id)


def test_no_twin_escapes_these_tests():
    assert set(TWINS) >= FAST
    assert sorted(filter(has_twin, envpool.list_all_envs())) == TWINS


@each(TWINS)
def test_same_spaces(env_id):
    pool, env = make_pool(env_id), gym.make(env_id)
    ours, theirs = pool.observation_space, env.observation_space
    if isinstance(theirs, gym.spaces.Dict):
        ours, theirs = ({key: space[key] for key in space if key != "mission"} for space in (ours, theirs))
    assert ours == theirs
    assert pool.action_space == env.action_space


# MiniGrid: steps


def cells(state, field="grid"):
    return np.frombuffer(bytes(getattr(state, field)), np.uint8).reshape(state.width, state.height, 3)


def things(env):
    """Everything on the grid except walls, by position."""
    width = env.grid.width
    return {(i % width, i // width): obj for i, obj in enumerate(env.grid.grid) if obj and obj.type != "wall"}


def copy_layout(state, env):
    """Start an episode of Farama's environment from EnvPool's layout."""
    env.reset(seed=0)
    assert (state.width, state.height) == (env.width, env.height)
    env.grid, _ = Grid.decode(cells(state))
    env.agent_pos, env.agent_dir = tuple(state.agent_pos), state.agent_dir
    found, contents = things(env), cells(state, "grid_contains")
    for pos, obj in found.items():
        obj.cur_pos = pos
        if obj.type == "box":
            obj.contains = WorldObj.decode(*contents[pos])
    doors = {obj.color: obj for obj in found.values() if obj.type == "door"}
    # Each task keeps what it pays for in attributes of its own.
    references = {
        "obj": found.get(tuple(state.target_pos)),
        "door": found.get(tuple(state.target_pos)),
        "red_door": doors.get("red"),
        "blue_door": doors.get("blue"),
        "target_pos": tuple(state.target_pos),
        "success_pos": tuple(state.success_pos),
        "failure_pos": tuple(state.failure_pos),
        "obstacles": [found[pos] for pos in obstacle_cells(state)],
    }
    for name, value in references.items():
        if hasattr(env, name):
            setattr(env, name, value)


def obstacle_cells(state):
    flat = state.obstacle_positions
    return list(zip(flat[::2], flat[1::2], strict=True))


def copy_obstacle_moves(state, env):
    """Have Farama's next step draw the moves that EnvPool drew, provided that its own rules allow them."""
    moves = iter(obstacle_cells(state))

    def place(obj, top, size, max_tries):
        pos = next(moves)
        window = [(top[0] + dx, top[1] + dy) for dx in range(size[0]) for dy in range(size[1])]
        free = [cell for cell in window if env.grid.get(*cell) is None and cell != tuple(env.agent_pos)]
        if not free:
            raise RecursionError  # how Farama learns that an obstacle is boxed in
        if pos not in free:
            pytest.fail(f"an obstacle moved to {pos}, not one of {free}")  # not an Exception, so step lets it through
        env.put_obj(obj, *pos)

    env.place_obj = place


def routes(env):
    """For each cell that the agent can come to face, the headings of a shortest walk there."""
    start = tuple(map(int, env.agent_pos))
    found, queue = {start: ()}, deque([start])
    while queue:
        here = queue.popleft()
        for heading, (dx, dy) in enumerate(HEADINGS):
            cell = (here[0] + dx, here[1] + dy)
            if cell not in found and 0 <= cell[0] < env.width and 0 <= cell[1] < env.height:
                found[cell] = (*found[here], heading)
                obj = env.grid.get(*cell)
                if obj is None or (obj.type == "door" and obj.is_open):
                    queue.append(cell)
    del found[start]
    return found


def walk(env, route, last):
    """Follow a route, and do `last` when facing its end."""
    for i, heading in enumerate(route):
        while env.agent_dir != heading:
            yield Actions.left if (env.agent_dir - heading) % 4 == 1 else Actions.right
        yield last if i == len(route) - 1 else Actions.forward


def useful_errand(env, reach, rng):
    """The cell and the action that bring success nearer, if there are any."""
    near = {pos: obj for pos, obj in things(env).items() if pos in reach}
    if hasattr(env, "success_pos"):
        return env.success_pos, Actions.forward
    if hasattr(env, "target_pos"):
        return env.target_pos, Actions.done
    if hasattr(env, "red_door"):
        return (env.blue_door if env.red_door.is_open else env.red_door).cur_pos, Actions.toggle
    held = env.carrying
    locks = {obj.color for obj in things(env).values() if obj.type == "door" and obj.is_locked}
    key = held.color if held and held.type == "key" else None
    wishes = [
        (Actions.forward, lambda obj: obj.type == "goal"),
        (Actions.pickup, lambda obj: obj is getattr(env, "obj", None)),
        (Actions.toggle, lambda obj: obj.type == "door" and obj.is_locked and obj.color == key),
        (Actions.toggle, lambda obj: obj.type == "door" and not obj.is_open and not obj.is_locked),
        (Actions.pickup, lambda obj: obj.type == "key" and obj.color in locks and key not in locks),
        (Actions.toggle, lambda obj: obj.type == "box"),
        (Actions.pickup, lambda obj: obj.type == "ball"),
    ]
    for action, wanted in wishes:
        for pos, obj in near.items():
            if wanted(obj) and action < env.action_space.n:
                free = [cell for cell in reach if env.grid.get(*cell) is None]
                if action == Actions.pickup and held and free:
                    return free[rng.integers(len(free))], Actions.drop
                return pos, action
    return None, None


def play(env, rng, mischief):
    """Actions that solve the task, mixed with meddling: wrong keys, lava, closing doors, opening the prize."""
    while True:
        reach = routes(env)
        cell, action = useful_errand(env, reach, rng)
        if cell in reach and rng.random() >= mischief:
            yield from walk(env, reach[cell], action)
            continue
        spots = [pos for pos in [*things(env), getattr(env, "failure_pos", None)] if pos in reach]
        if spots:
            action = rng.integers(Actions.forward, env.action_space.n)
            yield from walk(env, reach[spots[rng.integers(len(spots))]], action)
        yield from rng.integers(env.action_space.n, size=6)


def spin():
    while True:
        yield Actions.left


def assert_same_view(ours, theirs):
    assert ours["direction"][0] == theirs["direction"]
    assert np.array_equal(ours["image"][0], theirs["image"])


def compare_grid_episode(pool, env, actions, steps):
    """Run one episode in both libraries, and return the names of what happened in it."""
    vars(env).pop("place_obj", None)
    ours, _ = pool.reset()
    copy_layout(pool._debug_states([0])[0], env)
    assert_same_view(ours, env.gen_obs())
    events = set()
    for _, action in zip(range(steps), actions, strict=False):
        ours, our_reward, *our_ending, _ = pool.step(np.array([action], np.int32))
        if hasattr(env, "obstacles"):
            copy_obstacle_moves(pool._debug_states([0])[0], env)
        ahead, held = env.grid.get(*env.front_pos), env.carrying
        was_locked = getattr(ahead, "is_locked", False)
        theirs, reward, terminated, truncated, _ = env.step(action)
        assert_same_view(ours, theirs)
        assert abs(our_reward[0] - reward) < 1e-6
        assert_same_ending(our_ending, (terminated, truncated))
        happened = {
            "pickup": env.carrying and not held,
            "drop": held and not env.carrying,
            "unlock": was_locked and ahead.is_open,
            "open box": ahead and ahead.type == "box" and action == Actions.toggle,
            "success": reward > 0,
            "failure": terminated and reward <= 0,
            "timeout": truncated,
        }
        events.update(name for name, true in happened.items() if true)
        if terminated or truncated:
            break
    return events


def possible_events(env):
    env.reset(seed=0)
    kinds = {"lock" if getattr(obj, "is_locked", False) else obj.type for obj in things(env).values()}
    can_fail = any(hasattr(env, name) for name in ("failure_pos", "target_pos", "red_door", "obstacles"))
    can_carry = "key" in kinds and not hasattr(env, "failure_pos")  # Memory turns pickup into toggle
    possible = {
        "pickup": can_carry,
        "drop": can_carry,
        "unlock": "lock" in kinds,
        "open box": "box" in kinds,
        "success": "Playground" not in env.spec.id,
        "failure": can_fail or "lava" in kinds,
    }
    return {name for name, true in possible.items() if true}


@each(GRIDS)
def test_same_grid_steps(env_id):
    pool, env, rng = make_pool(env_id), gym.make(env_id).unwrapped, np.random.default_rng(0)
    missing = possible_events(env)
    for episode in range(100):
        missing -= compare_grid_episode(pool, env, play(env, rng, mischief=(0.0, 0.4, 0.8)[episode % 3]), steps=200)
        if episode >= 5 and not missing:
            break
    assert not missing


@each(GRIDS)
def test_same_grid_time_limit(env_id):
    env = gym.make(env_id).unwrapped
    assert gym.spec(env_id).max_episode_steps is None  # or a wrapper would set a second limit
    assert compare_grid_episode(make_pool(env_id), env, spin(), env.max_steps) == {"timeout"}


# MiniGrid: layouts


def layout_features(grid, agent, heading, prize, previous_agent):
    """Yes-or-no facts about a layout: what is where, and how the parts stand to each other."""
    kinds = grid[..., 0]
    xs, ys = np.nonzero((kinds != EMPTY) & (kinds != WALL) & (kinds != LAVA))
    objects = list(zip(xs.tolist(), ys.tolist(), *grid[xs, ys].T.tolist(), strict=True))
    ax, ay = map(int, agent)
    dx, dy = HEADINGS[heading]
    found = {
        ("agent", ax, ay),
        ("agent x", ax),
        ("agent y", ay),
        ("heading", int(heading)),
        ("ahead", int(kinds[ax + dx, ay + dy])),
        ("where the agent last stood", int(kinds[previous_agent])),
        ("empty cells", int(np.count_nonzero(kinds == EMPTY))),
    }
    found.update(("count", *item) for item in Counter((kind, state) for _, _, kind, _, state in objects).items())
    for x, y, kind, colour, state in objects:
        what = (kind, state)
        found.update((("x", what, x), ("y", what, y), ("colour", what, colour)))
        found.add(("from agent", what, abs(x - ax) + abs(y - ay)))
        found.add(("surroundings", what, (kinds[max(x - 2, 0) : x + 3, max(y - 2, 0) : y + 3] == WALL).tobytes()))
        if prize:
            found.add(("from prize", what, colour, abs(x - prize[0]) + abs(y - prize[1])))
    for (x, y, kind, colour, state), (u, v, kind2, colour2, state2) in combinations(objects, 2):
        found.add(("pair", kind, state, kind2, state2, colour == colour2))
        found.add(("gap", kind, kind2, abs(x - u) + abs(y - v)))
    if prize:
        found.add(("prize", *map(int, prize)))
        # Memory pays for the object that matches the cue, which the objects' own places do not show.
        found.add(("prize and first object", int(prize[1]), *(kind for _, _, kind, _, _ in objects[:2])))
    return found


def tally(layouts):
    """The number of layouts with each feature."""
    counts, previous_agent, grids = Counter(), (0, 0), []
    for grid, contents, agent, heading, prize in layouts:
        counts.update(layout_features(grid, agent, heading, prize, previous_agent))
        counts.update({("in a box", *map(int, content)) for content in contents})
        previous_agent = tuple(agent)
        grids.append(grid[..., 0])
    kinds = np.stack(grids)
    for kind in np.unique(kinds).tolist():
        by_cell = (kinds == kind).sum(0)
        counts.update({("cell", kind, *cell): int(n) for cell, n in np.ndenumerate(by_cell) if n})
    return counts


def pool_layouts(env_id, turns):
    pool = make_pool(env_id)
    for _ in range(LAYOUTS):
        pool.reset()
        for _ in range(turns):
            pool.step(np.array([Actions.left], np.int32))
        state = pool._debug_states([0])[0]
        grid = cells(state)
        boxes = grid[..., 0] == OBJECT_TO_IDX["box"]
        contents = [c for c in cells(state, "grid_contains")[boxes] if c[0] > EMPTY] if boxes.any() else []
        prize = next((tuple(pos) for pos in (state.target_pos, state.success_pos) if pos[0] >= 0), None)
        yield grid, contents, state.agent_pos, state.agent_dir, prize


def farama_layouts(env, turns):
    env.reset(seed=0)
    for _ in range(LAYOUTS):
        env.reset()
        for _ in range(turns):
            env.step(Actions.left)
        contents = [obj.contains.encode() for obj in env.grid.grid if obj and obj.contains]
        target = getattr(env, "obj", None) or getattr(env, "door", None)
        prize = target.cur_pos if target else getattr(env, "target_pos", None) or getattr(env, "success_pos", None)
        yield env.grid.encode(), contents, env.agent_pos, env.agent_dir, prize


def layout_differences(env_id, env, turns=0):
    """The features whose frequencies fail a two-proportion z-test, with both counts."""
    ours, theirs = tally(pool_layouts(env_id, turns)), tally(farama_layouts(env, turns))
    differences = {}
    for feature in ours | theirs:
        a, b = ours[feature], theirs[feature]
        if (a - b) ** 2 > Z_LIMIT**2 * (a + b) * (1 - (a + b) / (2 * LAYOUTS)):
            differences[feature] = (a, b)
    return differences


@each(GRIDS)
def test_same_layouts(env_id):
    assert not layout_differences(env_id, gym.make(env_id).unwrapped)


@each([env_id for env_id in GRIDS if "Dynamic-Obstacles" in env_id])
def test_obstacles_drift_alike(env_id):
    assert not layout_differences(env_id, gym.make(env_id).unwrapped, turns=2)


def test_layout_comparison_notices_a_small_bias():
    env_id = "MiniGrid-DoorKey-8x8-v0"
    env = gym.make(env_id).unwrapped
    generate = env._gen_grid

    def never_put_the_key_by_the_door(width, height):
        while True:
            generate(width, height)
            where = {obj.type: np.array(pos) for pos, obj in things(env).items()}
            if np.abs(where["key"] - where["door"]).sum() > 1:
                return

    env._gen_grid = never_put_the_key_by_the_door
    assert layout_differences(env_id, env)


# Classic control


def balance(obs, lean=0.0):
    return int(obs[2] + 0.3 * obs[3] + (lean or 0.02 * obs[0] + 0.05 * obs[1]) > 0)


# Between them these reach the time limit and every way of ending, and hit MountainCar's left wall.
CONTROLLERS = {
    "Acrobot-v1": [lambda obs: 1, lambda obs: 2 * int(obs[5] > 0)],
    "CartPole-v1": [balance, lambda obs: balance(obs, 0.05), lambda obs: balance(obs, -0.05)],
    "MountainCar-v0": [lambda obs: 1, lambda obs: 2 * int(obs[1] > 0)],
    "MountainCarContinuous-v0": [lambda obs: [0.1], lambda obs: [1.5 if obs[1] > 0 else -1.5]],
}


def physical_state(env_id, obs):
    obs = obs.astype(np.float64)
    if env_id == "Acrobot-v1":
        return np.array([np.arctan2(obs[1], obs[0]), np.arctan2(obs[3], obs[2]), *obs[4:]])
    return obs


@each(CLASSICS)
def test_same_classic_steps(env_id):
    pool, env = make_pool(env_id), gym.make(env_id)
    env.action_space.seed(0)
    endings = set()
    for control in 2 * [*CONTROLLERS[env_id], lambda obs: env.action_space.sample()]:
        ours, _ = pool.reset()
        env.reset(seed=0)
        ending = (False, False)
        while not any(ending):
            # Copied each step, because chaos would amplify the rounding of a float32 observation.
            env.unwrapped.state = physical_state(env_id, ours[0])
            action = np.array([control(ours[0])], env.action_space.dtype)
            ours, our_reward, *our_ending, _ = pool.step(action)
            theirs, reward, *ending, _ = env.step(action[0])
            assert np.abs(ours[0] - theirs).max() < 1e-6 * (1 + 10 * np.abs(theirs).max())
            assert our_reward[0] == pytest.approx(reward, rel=1e-6)
            assert_same_ending(our_ending, ending)
        endings.add(tuple(ending))
    assert endings >= {(True, False), (False, True)}


@each(CLASSICS)
def test_same_classic_starts(env_id):
    pool, env, count = make_pool(env_id, copies=50), gym.make(env_id), 4000
    env.reset(seed=0)
    ours = np.concatenate([pool.reset()[0] for _ in range(count // 50)])
    theirs = np.array([env.reset()[0] for _ in range(count)])
    # The sum shows dependence between the coordinates.
    for a, b in zip([*ours.T, ours.sum(1)], [*theirs.T, theirs.sum(1)], strict=True):
        points = np.concatenate([a, b])
        below_a, below_b = (np.searchsorted(np.sort(side), points, "right") for side in (a, b))
        assert np.abs(below_a - below_b).max() / count < 0.05  # Kolmogorov-Smirnov, at about p = 0.0001
    for extreme in (np.min, np.max):
        assert np.all(np.abs(extreme(ours, 0) - extreme(theirs, 0)) <= 0.02 * np.ptp(theirs, axis=0))
