"""The Gymnasium ids for which EnvPool has the same task under the same name.

A twin has equal spaces (apart from MiniGrid's mission), steps, time limit and distribution of starts, with default
arguments; tests/envs/test_twins.py shows this for each one. The one accepted difference is that on the last allowed
step EnvPool reports only truncation, even if the task also ended.
"""

import re

# Left out, because in EnvPool 1.2.5 and 1.2.7:
# - MultiRoom can shift a room one cell further, which puts its entrance in a corner.
# - ObstructedMaze has blue boxes, not grey; and its 1D variants have a grid of nine rooms, not two.
# - Fetch never puts an object where the agent stood when the last episode ended.
# - Pendulum advances its angle by the speed before clipping it.
_MINIGRID = (
    "(BlockedUnlockPickup|Unlock|UnlockPickup|FourRooms|LockedRoom|Playground|DistShift[12])",
    "(DoorKey|Empty|Dynamic-Obstacles)-(5x5|6x6|8x8|16x16)",
    "(Empty|Dynamic-Obstacles)-Random-(5x5|6x6)",
    "GoToDoor-(5x5|6x6|8x8)",
    "KeyCorridor(S3R[12]|S[3-6]R3)",
    "(Lava|Simple)Crossing(S9N[123]|S11N5)",
    "LavaGapS[567]",
    "MemoryS(7|9|11|13|13Random|17Random)",
    "ObstructedMaze-2Dl",
    "RedBlueDoors-(6x6|8x8)",
)
_TWINS = re.compile(rf"Acrobot-v1|CartPole-v1|MountainCar(Continuous)?-v0|MiniGrid-({'|'.join(_MINIGRID)})-v0")


def has_twin(env_id: str) -> bool:
    """Whether EnvPool's `env_id` is tested to be the same task as Gymnasium's."""
    return _TWINS.fullmatch(env_id) is not None
