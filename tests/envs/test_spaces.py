import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from minigrid import wrappers
from minigrid.core import constants
from support import spec_of

from intrigue import UsageError
from intrigue.envs.settings import EnvSettings
from intrigue.envs.source import locate
from intrigue.envs.spaces import MINIGRID_CODES


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize(
    ("space", "kind", "image_size"),
    [
        (spaces.Box(-1, 1, (5,)), "vector", None),
        (spaces.Box(-1, 1, (4, 5)), "vector", None),
        (pixels(128), "vector", None),
        (spaces.MultiBinary(4), "vector", None),
        (spaces.Discrete(7), "categories", None),
        (spaces.MultiDiscrete([3, 400]), "categories", None),
        (spaces.Box(0, 9, (25, 25, 3), int), "categories", None),
        (pixels(84, 84), "image", (84, 84)),
        (pixels(4, 84, 84), "image", (84, 84)),
        (pixels(210, 160, 3), "image", (210, 160)),
        (pixels(3, 60, 80), "image", (60, 80)),
        (pixels(4, 64, 48, 3), "image", (64, 48)),
        (spaces.Box(0, 1, (7, 7, 20)), "image", (7, 7)),
        (spaces.Box(0, 1, (20, 7, 7)), "image", (7, 7)),
    ],
    ids=str,
)
def test_how_a_space_is_read(space, kind, image_size):
    (field,) = spec_of(space).fields
    assert field.kind == kind
    assert image_size is None or field.image_size == image_size


@pytest.mark.parametrize(
    ("wrapper", "kind"),
    [
        (wrappers.ImgObsWrapper, "categories"),
        (wrappers.FullyObsWrapper, "categories"),
        (wrappers.RGBImgPartialObsWrapper, "image"),
    ],
)
def test_minigrids_codes_are_categories_and_its_pixels_are_not(wrapper, kind):
    def make():
        return wrapper(gym.make("MiniGrid-MultiRoom-N6-v0"))

    assert locate(make, EnvSettings()).spec.fields[-1].kind == kind


def test_a_ready_vector_of_minigrids_is_read_like_the_id():
    task = "MiniGrid-Empty-5x5-v0"
    spec = locate(task, EnvSettings()).spec
    assert locate(gym.make_vec(task, 2), EnvSettings()).spec == spec == locate(f"envpool/{task}", EnvSettings()).spec


def test_minigrids_codes_are_the_librarys():
    assert (len(constants.OBJECT_TO_IDX), len(constants.COLOR_TO_IDX), 4) == tuple(code + 1 for code in MINIGRID_CODES)


def test_a_text_entry_is_dropped_by_name(caplog):
    spec = spec_of(spaces.Dict(hint=spaces.Text(9), body=spaces.Tuple([spaces.Discrete(2), pixels(4)])))
    assert [field.name for field in spec.fields] == ["body.0", "body.1"]
    assert "'hint' is text" in caplog.text


def test_entries_can_be_ignored_or_read_otherwise():
    space = spaces.Dict(a=spaces.Discrete(3), b=spaces.Dict(c=spaces.Sequence(spaces.Discrete(2))))
    assert [(field.name, field.kind) for field in spec_of(space, ignore=["b"], read_as={"a": "vector"}).fields] == [
        ("a", "vector")
    ]


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Text(5), None, "Nothing in"),
        (spaces.Dict(path=spaces.Sequence(spaces.Discrete(2))), None, "'path' has the unsupported space"),
        (spaces.Discrete(10**9), None, "env.read_as.obs"),
        (spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2)), "action space Dict.* is unsupported"),
        (spaces.Discrete(2), spaces.Discrete(10**9), "choices"),
    ],
)
def test_unsupported_spaces_are_named(observations, actions, message):
    with pytest.raises(UsageError, match=message):
        spec_of(observations, actions)


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=4, max_size=4))
def test_any_continuous_action_decodes_into_the_space(action):
    space = spaces.Box(np.array([[0.1, -np.inf], [3, -np.inf]]), np.array([[0.7, np.inf], [np.inf, 2]]), dtype=float)
    assert space.contains(spec_of(spaces.Discrete(2), space).actions.decode(np.float32([action]))[0])


def test_continuous_actions_span_their_bounds():
    actions = spec_of(spaces.Discrete(2), spaces.Box(10, 30, (1,))).actions
    assert actions.decode(np.float32([[-1], [0], [1]])).tolist() == [[10], [20], [30]]


def test_a_one_hot_array_is_held_as_its_index_and_anything_else_is_refused():
    (field,) = spec_of(spaces.Box(0, 1, (2, 3)), read_as={"obs": "one_hot"}).fields
    assert field.pick(np.eye(7, 6).reshape(7, 2, 3)).tolist() == list(range(7))
    for wrong in np.ones((2, 3)), np.eye(2, 3) / 2, np.zeros(6):
        with pytest.raises(UsageError, match=r"not one-hot|has the shape"):
            field.pick(wrong)
    with pytest.raises(UsageError, match="not one-hot"):
        spec_of(spaces.Box(0, 9, (3,)), read_as={"obs": "one_hot"})
