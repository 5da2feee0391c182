"""Writes an episode as an MP4 or a GIF, with no display."""

import contextlib
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np

from intrigue.core.errors import RunError, UsageError
from intrigue.core.spec import Obs, Spec, newest, unstacked
from intrigue.envs.host import HostEnv
from intrigue.nets.inputs import channels_last
from intrigue.runs.files import replacing
from intrigue.training.actor import Actor
from intrigue.training.evaluation import Evaluation, play

FRAMES_PER_SECOND = 15
MAX_FRAMES = 27_000
SMALLEST_SIDE = 300
FORMATS: dict[str, dict[str, Any]] = {
    ".mp4": {"codec": "libx264", "macro_block_size": 2, "quality": 7},
    ".gif": {
        "codec": "gif",
        "macro_block_size": 1,
        "quality": None,
        "pix_fmt_out": "pal8",
        "output_params": ["-vf", "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"],
    },
}


def check_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise UsageError(f"Cannot write a video to {path}. Give a file name that ends in .mp4 or .gif.")


def record(path: Path, env: HostEnv, spec: Spec, actor: Actor, seed: int, max_steps: int) -> Evaluation:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        with contextlib.ExitStack() as stack:
            writer: Any = None

            def watch(obs: Obs) -> None:
                nonlocal writer
                frame = _frame(env, spec, obs)
                if writer is None:
                    options = {"fps": FRAMES_PER_SECOND, "ffmpeg_log_level": "error", **FORMATS[path.suffix.lower()]}
                    writer = imageio_ffmpeg.write_frames(scratch.absolute(), frame.shape[1::-1], **options)
                    stack.enter_context(contextlib.closing(writer)).send(None)
                writer.send(frame)

            episode = play(env, actor, 1, seed, min(max_steps, MAX_FRAMES), watch)
        if not scratch.exists():
            raise RunError(f"FFmpeg could not write {path}. Check that its folder is writable.")
    return episode


def _frame(env: HostEnv, spec: Spec, obs: Obs) -> np.ndarray:
    picture = env.render()
    picture = _picture_of(spec, obs) if picture is None else np.asarray(picture, np.uint8)[..., :3]
    zoom = -(-SMALLEST_SIDE // max(picture.shape[:2]))
    picture = picture.repeat(zoom, 0).repeat(zoom, 1)
    return np.pad(picture, [(0, len(picture) % 2), (0, picture.shape[1] % 2), (0, 0)])  # H.264 needs even sides


def _picture_of(spec: Spec, obs: Obs) -> np.ndarray:
    """What the agent sees, for an environment that cannot draw itself."""
    images = unstacked([field for field in spec.fields if field.kind == "image"])
    if not images:
        raise UsageError("The environment has no picture to record. Give it the render mode rgb_array.")
    field = images[0]
    image = channels_last(field, newest([field], obs)[field.name][:1])[0].astype(float)  # type: ignore[arg-type]
    low, high = (min(field.low), max(field.high)) if field.bounded else (image.min(), image.max())
    image = (np.asarray(image) - low) / (high - low or 1)
    channels = image.shape[-1]
    hues = 0.5 + 0.5 * np.cos(2 * np.pi * (np.arange(channels)[:, None] / channels + np.arange(3) / 3))
    colours = {1: np.ones((1, 3)), 3: np.eye(3)}.get(channels, hues)
    return (255 * np.clip(image @ colours, 0, 1)).astype(np.uint8)
