"""Writes an episode as an MP4 or a GIF, with no display."""

import contextlib
import subprocess
from pathlib import Path

import numpy as np

from intrigue.core.errors import RunError, UsageError, require
from intrigue.core.spec import Obs, Spec, newest, unstacked
from intrigue.envs.host import HostEnv
from intrigue.nets.inputs import channels_last
from intrigue.runs.files import replacing
from intrigue.training.actor import Actor
from intrigue.training.evaluation import Evaluation, play

FRAMES_PER_SECOND = 15
MAX_FRAMES = 27_000
SMALLEST_SIDE = 300
FORMATS = {
    ".mp4": ["-c:v", "libx264", "-crf", "18", "-pix_fmt", "yuv420p"],
    # A palette for each frame, as one for the whole clip would hold every frame in memory.
    ".gif": ["-vf", "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"],
}


def check_possible(path: Path) -> None:
    _ffmpeg()
    if path.suffix.lower() not in FORMATS or path.is_dir():
        raise UsageError(f"Cannot write a video to {path}. Give a file name that ends in .mp4 or .gif.")


def record(path: Path, env: HostEnv, spec: Spec, actor: Actor, seed: int, max_steps: int) -> Evaluation:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        command = [_ffmpeg(), "-v", "error", "-y", "-f", "image2pipe", "-c:v", "ppm"]
        command += ["-r", str(FRAMES_PER_SECOND), "-i", "-", *FORMATS[path.suffix.lower()], str(scratch.absolute())]
        encoder = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)

        def watch(obs: Obs) -> None:
            frame = _frame(env, spec, obs)
            assert encoder.stdin is not None
            with contextlib.suppress(BrokenPipeError):  # reported below, with FFmpeg's reason
                encoder.stdin.write(b"P6 %d %d 255\n" % frame.shape[1::-1] + frame.tobytes())

        try:
            episode = play(env, actor, 1, seed, min(max_steps, MAX_FRAMES), watch)
        finally:
            complaint = encoder.communicate()[1].decode(errors="replace").strip()
        if encoder.returncode:
            raise RunError(f"FFmpeg could not write {path}: {complaint}. Check that its folder is writable.")
    return episode


def _ffmpeg() -> str:
    return require("imageio_ffmpeg", "video").get_ffmpeg_exe()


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
    image = channels_last(field, newest([field], obs)[field.name][:1])[0].astype(float)
    low, high = (min(field.low), max(field.high)) if field.bounded else (image.min(), image.max())
    image = (np.asarray(image) - low) / (high - low or 1)
    channels = image.shape[-1]
    hues = 0.5 + 0.5 * np.cos(2 * np.pi * (np.arange(channels)[:, None] / channels + np.arange(3) / 3))
    colours = np.ones((1, 3)) if channels == 1 else np.eye(3) if channels == 3 else hues
    return (255 * np.clip(image @ colours, 0, 1)).astype(np.uint8)
