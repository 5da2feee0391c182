"""Trees of arrays in safetensors files. Each array is named by its path in the tree."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy

from intrigue.core.errors import RunError, UsageError
from intrigue.runs.files import replacing

Tensors = dict[str, np.ndarray]


def flatten(tree: Any) -> Tensors:
    return {
        _name(path): np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf, order="C")
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def restore(template: Any, tensors: Mapping[str, np.ndarray], origin: object) -> Any:
    """A tree shaped like `template`, which may hold only shapes, with the stored values on the same devices."""

    def stored(path: Any, leaf: Any) -> Any:
        tensor: Any = tensors.get(_name(path))
        value = None if tensor is None else jax.random.wrap_key_data(tensor) if _is_key(leaf) else jnp.array(tensor)
        if value is None or value.shape != leaf.shape:
            raise UsageError(
                f"{origin} does not fit: {_name(path)} should have the shape {leaf.shape}, and is "
                f"{'missing' if value is None else value.shape}. Use the settings and the bonus that made it."
            )
        sharding = getattr(leaf, "sharding", None)
        return jax.device_put(value, sharding) if sharding and sharding.num_devices > 1 else value

    return jax.tree.map_with_path(stored, template)


def save(path: Path, tensors: Tensors, progress: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        try:
            safetensors.numpy.save_file(tensors, scratch, {"progress": json.dumps(progress)})
        except safetensors.SafetensorError as error:
            raise RunError(f"Cannot write {path}: {error}. Make room on the disk, then resume.") from None


def load(path: Path, prefix: str = "") -> Tensors:
    """The arrays whose names start with `prefix`, with that removed."""
    with _opened(path) as file:
        names = file.keys()
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names if name.startswith(prefix)}


def read(template: Any, path: Path, prefix: str, origin: object) -> Any:
    """`restore`, from a file of which it reads no more than the template holds."""
    with _opened(path) as file:
        wanted = {prefix + _name(name) for name, _ in jax.tree.leaves_with_path(template)} & set(file.keys())
        tensors = {name.removeprefix(prefix): file.get_tensor(name) for name in wanted}
    return restore(template, tensors, origin)


def load_progress(path: Path) -> dict[str, Any]:
    with _opened(path) as file:
        return json.loads(file.metadata()["progress"])


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "np") as file:
            yield file
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}. Remove it to go back to the checkpoint before.") from None


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
