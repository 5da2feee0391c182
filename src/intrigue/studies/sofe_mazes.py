"""How much of a maze one episode covers, for three episodic bonuses with and without SOFE."""

from typing import Any

from intrigue.studies.base import LONG_RUN, SMOKE_NOTES, Budget, Study

PPO = {"agent.hidden": [64, 64], "agent.epochs": 2, "agent.learning_rate": 3e-3, "agent.entropy": 0.04}

METHODS: dict[str, dict[str, Any]] = {"random agent": {"bonus": "none", "agent.name": "random"}}
METHODS |= {text: {"bonus": text, **PPO} for name in ("counts", "e3b", "smax") for text in (name, f"sofe({name})")}
# Shorter returns help only the agent that can see where the next rewards lie.
METHODS["sofe(counts)"] |= {"agent.gae_lambda": 0.8, "reward.intrinsic_discount": 0.95}

OTHERS = {
    "first_visit": {**METHODS["counts"], "bonus": "first_visit"},
    "sofe(first_visit)": {**METHODS["sofe(counts)"], "bonus": "sofe(first_visit)"},
    **{
        f"{bonus}, {agent}": {"bonus": bonus, "agent.name": agent, "agent.rollout": 8}
        for agent in ("a2c", "dqn")
        for bonus in ("counts", "sofe(counts)")
    },
}

NO_REWARD = {
    "env.kwargs.goal": False,
    "env.kwargs.horizon": 400,
    "env.copies": 32,
    "agent.rollout": 100,
    "reward.extrinsic": 0,
    "reward.intrinsic": 1,
    "log.info_keys": ["coverage"],
}
NOTES = "The score is the share of the maze that one episode of 400 steps visits, over the last 100 of training."


def _tasks(*names: str) -> dict[str, dict[str, Any]]:
    return {f"intrigue/Maze-{name}": {} for name in names}


STUDY = Study(
    name="sofe-mazes",
    question="With no task reward, does an agent cover more of a maze if it sees its bonus's statistics?",
    control="random agent",
    score="info/coverage",
    pooled=True,
    budgets={
        "smoke": Budget(
            tasks=_tasks("Perfect"),
            methods={name: METHODS[name] for name in ("random agent", "sofe(counts)")},
            seeds=1,
            settings=NO_REWARD | {"steps": 64, "env.copies": 2, "agent.rollout": 16, "env.kwargs.horizon": 8},
            notes=SMOKE_NOTES,
        ),
        "laptop": Budget(
            tasks=_tasks("FourRooms", "Perfect"),
            methods=METHODS,
            seeds=5,
            settings=NO_REWARD | {"steps": 1_000_000, "checkpoint.every": 500_000},
            notes=NOTES,
        ),
        "paper": Budget(
            tasks=_tasks("Open", "FourRooms", "Perfect", "Spiral"),
            methods=METHODS | OTHERS,
            seeds=5,
            settings=NO_REWARD | {"steps": 10_000_000, **LONG_RUN},
            notes=f"The talk gives no layouts or settings, so these are ours. {NOTES}",
        ),
    },
)
