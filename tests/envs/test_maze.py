import hashlib
import json
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMALL, newest_tensors, train, trees_equal

import intrigue
from intrigue.catalogue import catalogue
from intrigue.core.errors import UsageError
from intrigue.envs import Maze
from intrigue.envs.maze_built_in import BUILT_IN
from intrigue.envs.maze_layout import parse_layout, read_layout
from intrigue.envs.settings import EnvSettings
from intrigue.envs.source import locate

EXAMPLE = Path(__file__).parents[2] / "examples" / "maze.txt"
UP, RIGHT, DOWN, LEFT = range(4)
# Every episode of the first reaches a goal, sooner or later, and the second has none.
EASY, GOALLESS = "GGG\nGSG\nGGG\n", "...\n.S.\n...\n"


def play(maze, actions):
    def advance(state, action):
        state, *results = maze.step(key, state, action)
        return state, (*results, maze.cell_of(state))

    key = jax.random.key(0)
    return jax.device_get(jax.lax.scan(advance, maze.reset(key)[0], np.array(actions)))


def distances(layout):
    found, queue = {layout.start: 0}, [layout.start]
    free = set(map(tuple, np.argwhere(~layout.walls).tolist()))
    for row, column in queue:
        for cell in {(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)} & free - set(found):
            found[cell] = found[row, column] + 1
            queue.append(cell)
    return found


@st.composite
def drawings(draw):
    height, width = draw(st.integers(1, 9)), draw(st.integers(1, 9))
    cells = draw(st.lists(st.sampled_from("...#"), min_size=height * width, max_size=height * width))
    cells[draw(st.integers(0, len(cells) - 1))] = "S"
    return ["".join(row) for row in np.reshape(cells, (height, width))]


@settings(max_examples=15)
@given(drawings(), st.integers(0, 2**16))
def test_a_walk_follows_the_drawing(rows, seed):
    maze, actions = Maze("\n".join(rows), horizon=150), np.random.default_rng(seed).integers(4, size=150)
    obs, reward, terminated, truncated, info, cells = play(maze, actions)[1]
    reachable, at = distances(maze.layout), maze.layout.start
    assert set(map(tuple, np.argwhere(maze.layout.reachable).tolist())) == set(reachable)
    seen = {at}
    for step, action in enumerate(actions):
        ahead = at[0] + (action == DOWN) - (action == UP), at[1] + (action == RIGHT) - (action == LEFT)
        seen.add(at := ahead if ahead in reachable else at)
        assert (cells[1][step], cells[0][step]) == at
        assert obs[step][at] == obs[step].sum() == 1 and maze.observation_space.contains(obs[step])
        assert info["coverage"][step] == pytest.approx(len(seen) / len(reachable))
    assert not (reward.any() or terminated.any()) and np.flatnonzero(truncated).tolist() == [149]


@pytest.mark.parametrize("goal", [True, False])
def test_a_goal_pays_and_terminates_even_on_the_last_step_unless_ignored(goal):
    maze = Maze("S.\n#G", horizon=3, goal=goal)
    state, (_, reward, terminated, truncated, info, _) = play(maze, [DOWN, RIGHT, DOWN])
    assert reward.tolist() == terminated.tolist() == info["is_success"].tolist() == [0, 0, goal]
    assert truncated.tolist() == [0, 0, not goal]
    assert maze.render(state)[..., 0].tolist() == [[40, 40], [110, 255]]


@pytest.mark.parametrize(
    ("name", "free", "far"), [("Open", 361, 36), ("FourRooms", 328, 36), ("Perfect", 199, 60), ("Spiral", 201, 114)]
)
def test_the_built_in_mazes_are_as_documented(name, free, far):
    maze = locate(f"intrigue/Maze-{name}", EnvSettings()).compiled
    (goal,) = np.argwhere(maze.layout.goals).tolist()
    assert maze.shape == (21, 21) and maze.layout.reachable.sum() == (~maze.layout.walls).sum() == free
    assert (distances(maze.layout)[tuple(goal)], maze.horizon) == (far, 2 * free)
    assert {f"intrigue/Maze-{name}", "maze:FILE"} <= set(catalogue("envs")["envs"])


def test_the_built_in_mazes_never_change_and_the_perfect_one_has_no_loop():
    text = "".join(BUILT_IN[f"Maze-{name}"] for name in ("Open", "FourRooms", "Perfect", "Spiral"))
    assert hashlib.sha256(text.encode()).hexdigest()[:12] == "0e9535d9db59"
    free = ~parse_layout(BUILT_IN["Maze-Perfect"]).walls
    assert (free[1:] & free[:-1]).sum() + (free[:, 1:] & free[:, :-1]).sum() == free.sum() - 1


@given(drawings(), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans(), st.text(" \t", max_size=2), st.integers(0, 2))
def test_a_file_reads_the_same_however_it_was_saved(rows, line_end, has_bom, trailing, blank_lines):
    lines = [""] * blank_lines + [row + trailing for row in rows] + [trailing] * blank_lines
    Path("m.txt").write_bytes(line_end.join(lines).encode("utf-8-sig" if has_bom else "utf-8"))
    assert read_layout("m.txt").rows == tuple(rows)


def test_spaces_and_the_ends_of_short_lines_are_free():
    assert parse_layout("S #\n \n# G#\n").rows == ("S.#.", "....", "#.G#")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n###\n#.#\n###\n\n", "lines 2 to 4: the maze has no start"),
        (b"\nS.\n.S", "line 3, column 2: a second start, after line 2, column 1"),
        (b"S.\r\n.x", "line 2, column 2: unknown character 'x'"),
        (b"S\t.", r"line 1, column 2: unknown character '\\t'"),
        (b"S.\n\n.G", "line 2: an empty line"),
        (b" \n\n", "is empty"),
        (b"SG\n##\n.G", "line 3, column 2: this goal cannot be reached"),
        (b"\xef\xbb\xbfS.\n.\xe9", "line 2, column 2: this is not UTF-8"),
        ("S.G".encode("utf-16"), "line 1, column 1: this is not UTF-8"),
        (b"S" + b"." * 256, "line 1, column 257: the maze is larger than 256×256"),
        (b"S" + b"\n." * 256, "line 257, column 1: the maze is larger"),
        (b"." * 2**21, "over 1 MiB"),
        (None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_refused_with_its_place(content, message):
    if content is not None:
        Path("m.txt").write_bytes(content)
    with pytest.raises(UsageError, match=rf"m\.txt.*{message}"):
        locate("maze:m.txt", EnvSettings())


@pytest.mark.parametrize(
    ("env_id", "kwargs", "message"),
    [
        ("intrigue/Maze-Fourroom", {}, "Did you mean 'intrigue/Maze-FourRooms'"),
        ("Maze-Perfect", {}, "Did you mean 'intrigue/Maze-Perfect'"),
        ("maze:", {}, "names no file"),
        ("intrigue/Maze-Open", {"horizn": 5}, "Did you mean 'env.kwargs.horizon'"),
        ("intrigue/Maze-Open", {"horizon": 0}, "horizon"),
        (f"maze:{EXAMPLE}", {"goal": "no"}, "goal"),
    ],
)
def test_wrong_names_and_options_are_refused(env_id, kwargs, message):
    with pytest.raises(UsageError, match=message):
        locate(env_id, EnvSettings(kwargs=kwargs))


def test_a_run_outlives_its_file_and_another_file_is_read_afresh(caplog):
    Path("m.txt").write_text(EASY)
    Path("other.txt").write_text(GOALLESS)
    run = train("maze:m.txt", bonus="none")
    Path("m.txt").unlink()
    again = intrigue.train("maze:m.txt", config="run/config.toml", out="again", progress=False)
    assert trees_equal(newest_tensors(run), newest_tensors(again))
    assert intrigue.resume("run", steps=96, progress=False).steps == 96
    assert intrigue.eval("run", 2, env="maze:other.txt").mean_return == 0
    assert "differs" not in caplog.text

    Path("m.txt").write_text(GOALLESS)
    assert intrigue.eval("run", 2).mean_return == 1
    assert "m.txt differs" in caplog.text
    other = intrigue.train("maze:other.txt", config="run/config.toml", out="other", progress=False)
    assert other.settings.env.kwargs == {"layout": GOALLESS.split()}
    assert locate("intrigue/Maze-Open", run.settings.env).settings.kwargs == {}


@pytest.mark.slow
def test_a_comparison_sends_the_layout_to_its_workers():
    Path("m.txt").write_text(EASY)
    intrigue.compare("maze:m.txt", bonus=["none"], seeds=1, steps=64, set=SMALL, workers=1, out="c", progress=False)
    results = json.loads(Path("c/results.json").read_text())
    assert [(row["status"], row["value"]) for row in results if row["metric"] == "final_return"] == [("ok", 1)]
    Path("m.txt").unlink()
    intrigue.report(["c"], out="again.html")
