import jax
import numpy as np
import pytest
from gymnasium import spaces
from support import spec_of

from intrigue import UsageError
from intrigue.envs.host import read_each
from intrigue.nets.encoder import Encoder
from intrigue.nets.inputs import Inputs


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def encoder_for(space):
    fields = spec_of(space).fields
    inputs = Inputs.create(fields, (), 10.0)
    encoder = jax.jit(lambda: Encoder(jax.random.key(0), inputs.shapes(), (8,)))()
    return encoder, lambda *raws: np.asarray(jax.jit(lambda obs: encoder(inputs(obs)))(read_each(fields, raws)))


@pytest.mark.parametrize(("shape", "layers"), [((7, 7, 3), 1), ((16, 16, 3), 2), ((4, 84, 84), 3), ((3, 3, 1), 1)])
def test_each_image_size_gets_convolutions_that_fit(shape, layers):
    space = pixels(*shape)
    space.seed(0)
    encoder, encode = encoder_for(space)
    features = encode(space.sample(), space.sample())
    assert len(encoder.convolutions["obs"]) == layers
    assert features.shape == (2, 8)
    assert not np.allclose(*features)


def test_channel_order_makes_no_difference():
    image = np.random.default_rng(0).integers(256, size=(12, 16, 3))
    last, first = encoder_for(pixels(12, 16, 3))[1], encoder_for(pixels(3, 12, 16))[1]
    np.testing.assert_allclose(last(image), first(image.transpose(2, 0, 1)), atol=1e-6)


def test_each_key_matters_and_their_order_does_not():
    entries = [("view", pixels(7, 7, 3)), ("speed", spaces.Box(-1, 1, (2,))), ("item", spaces.Discrete(4, start=1))]
    obs = {"view": np.full((7, 7, 3), 50), "speed": [0.5, 0], "item": 1}
    changed = [obs | change for change in ({"view": np.full((7, 7, 3), 200)}, {"speed": [0, -1]}, {"item": 4})]
    features = encoder_for(spaces.Dict(entries))[1](obs, *changed)
    assert not any(np.allclose(features[0], other) for other in features[1:])
    np.testing.assert_array_equal(features, encoder_for(spaces.Dict(entries[::-1]))[1](obs, *changed))


def test_categories_become_one_hot_with_each_channels_own_classes():
    fields = spec_of(spaces.MultiDiscrete([[2, 3], [2, 3]], start=[[0, 5], [0, 5]])).fields
    read = Inputs.create(fields, (), 10.0)(read_each(fields, [[[1, 5], [0, 7]]]))
    assert read["obs"].tolist() == [[0, 1, 1, 0, 1, 0, 0, 0, 0, 1]]


def test_convolutions_that_do_not_fit_are_refused():
    with pytest.raises(UsageError, match=r"7×7 image 'view'.*agent\.convolutions"):
        Encoder(jax.random.key(0), {"view": (7, 7, 3)}, (8,), convolutions=((4, 8, 4),))


@pytest.mark.parametrize("hidden", [(), (8,)])
def test_looking_a_category_up_equals_multiplying_by_its_one_hot_vector(hidden):
    spec = spec_of(spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Discrete(70, start=3), c=spaces.Box(0, 1, (3,))))
    inputs, obs = (
        Inputs.create(spec.fields, (), 1),
        {"a": np.ones((4, 2)), "b": np.array([3, 72, 2, 73]), "c": np.eye(4, 3)},
    )
    encoder = Encoder(jax.random.key(0), inputs.shapes(), hidden)
    assert not isinstance(inputs(obs, indices=True)["b"], jax.Array)
    np.testing.assert_allclose(encoder(inputs(obs, indices=True)), encoder(inputs(obs)), atol=1e-6)
