"""E3B with and without SOFE, against ICM and RND, on mazes that are new in every episode."""

from typing import Any

from intrigue.studies.base import LIGHT_CONVOLUTIONS, LONG_RUN, SMOKE, SMOKE_NOTES, Budget, Study


def _methods(encoder: str, distillation: str) -> dict[str, dict[str, Any]]:
    return {
        "none": {"bonus": "none"},
        "e3b": {"bonus": f"e3b({encoder})"},
        "sofe diagonal": {"bonus": f"sofe(e3b({encoder}))"},
        "sofe matrix": {"bonus": f"sofe(e3b({encoder}), ellipsoid='matrix')"},
        "icm": {"bonus": f"icm({encoder})"},
        "rnd": {"bonus": f"rnd({distillation})"},
    }


TINY = _methods("size=4, convolutions=((4, 8, 8),)", "")

STUDY = Study(
    name="procgen-maze",
    question="On Procgen's Maze, does showing E3B's ellipsoid to the agent beat E3B alone, ICM and RND?",
    budgets={
        "smoke": Budget(
            tasks={"envpool/MazeEasy-v0": {}},
            methods={name: TINY[name] for name in ("none", "sofe matrix")},
            seeds=1,
            settings={key: value for key, value in SMOKE.items() if key != "env.max_steps"}
            | {"eval.max_steps": 16, "agent.convolutions": [[4, 8, 8]]},
            notes=SMOKE_NOTES,
        ),
        "laptop": Budget(
            tasks={"envpool/MazeEasy-v0": {}},
            methods=_methods(f"size=32, convolutions={LIGHT_CONVOLUTIONS}, samples=1024", "samples=512"),
            seeds=3,
            settings={
                "steps": 400_000,
                "agent.convolutions": LIGHT_CONVOLUTIONS,
                "agent.epochs": 2,
                "agent.learning_rate": 5e-4,
                "agent.entropy": 0.01,
                "reward.intrinsic": 0.5,
                "eval.episodes": 256,
                "checkpoint.every": 200_000,
            },
            notes="Small networks, no memory, and the easy mode. The goal pays 10, so the bonus has 10 times its usual "
            "weight.",
        ),
        "paper": Budget(
            tasks={"envpool/MazeHard-v0": {}},
            methods=_methods("size=128, learning_rate=1e-4", "learning_rate=1e-4"),
            seeds=5,
            settings={"steps": 25_000_000, "agent.recurrent": True, "reward.intrinsic": 0.5, **LONG_RUN},
            notes="The talk gives no budget, mode or settings. These are ours, with recurrent PPO.",
        ),
    },
)
