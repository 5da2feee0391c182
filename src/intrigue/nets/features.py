"""An encoder that can leave the bonus or agent that learned it."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
from jax import Array

from intrigue.core.errors import UsageError
from intrigue.core.options import Count, Positive
from intrigue.core.spec import Field, Obs, Spec, unstacked
from intrigue.nets.encoder import Convolutions, Encoder
from intrigue.nets.inputs import Inputs
from intrigue.nets.layers import Activation, Dense


class Features(eqx.Module):
    """An encoder, and perhaps a linear layer after it."""

    encoder: Encoder
    output: Dense | None

    @property
    def size(self) -> int:
        return self.encoder.size if self.output is None else len(self.output.bias)

    def __call__(self, inputs: dict[str, Array]) -> Array:
        return self.project(self.encoder(inputs))

    def project(self, encoded: Array) -> Array:
        return encoded if self.output is None else self.output(encoded)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Blueprint:
    """All that it takes to build an `Embedding` again, apart from its weights."""

    keys: tuple[str, ...]
    stacked: bool
    """If not, it reads only the newest frame."""
    standardized: tuple[str, ...]
    clip: Positive
    pooled: bool
    hidden: tuple[Count, ...]
    activation: Activation
    convolutions: Convolutions | None = None
    features: Count | None = None

    def fields(self, spec: Spec) -> tuple[Field, ...]:
        """Those of the fields that it reads which `spec` has."""
        fields = tuple(field for field in spec.fields if field.name in self.keys)
        return fields if self.stacked else unstacked(fields)

    def build(self, key: Array, spec: Spec) -> "Embedding":
        if not (fields := self.fields(spec)):
            raise UsageError("agent.encoder names no entry of the observation. Leave it to agent.encoder_from.")
        standardized = (field for field in fields if field.name in self.standardized)
        inputs = Inputs.create(fields, standardized, self.clip, self.pooled)
        encoder_key, output_key = jax.random.split(key)
        encoder = Encoder(encoder_key, inputs.shapes(), self.hidden, self.activation, self.convolutions)
        output = None if self.features is None else Dense(output_key, encoder.size, self.features, gain=1)
        return Embedding(inputs, Features(encoder, output))


class Embedding(NamedTuple):
    """From stored observations to features."""

    inputs: Inputs
    features: Features

    def __call__(self, obs: Obs) -> Array:
        return self.features(self.inputs(obs, indices=True))

    def blueprint(self) -> Blueprint:
        inputs, encoder, output = self.inputs, self.features.encoder, self.features.output
        return Blueprint(
            keys=tuple(field.name for field in inputs.fields),
            stacked=inputs.fields[0].frames > 1,
            standardized=tuple(sorted(inputs.moments)),
            clip=inputs.clip,
            pooled=inputs.pooled,
            hidden=tuple(len(layer.bias) for layer in encoder.layers),
            activation=encoder.activation,
            convolutions=encoder.plan,
            features=None if output is None else len(output.bias),
        )
