"""The DeepSea table of the SOFE talk, with plain counts and the preset `deep-sea` beside it."""

from typing import Any

from intrigue.runs.layers import flattened, read_preset
from intrigue.studies.base import SMOKE_NOTES, Budget, Study
from intrigue.sweeps.folder import Published

SIZES = 10, 14, 20, 24, 30
PUBLISHED = {
    "DeRL-A2C": (0.98, 0.65, 0.42, 0.07, 0.09),
    "DeRL-PPO": (0.61, 0.92, -0.01, 0.63, -0.01),
    "DeRL-DQN": (0.98, 0.95, 0.40, 0.53, 0.10),
    "SOFE-A2C": (0.94, 0.45, 0.11, 0.08, 0.04),
    "SOFE-PPO": (0.77, 0.67, 0.13, 0.07, 0.09),
    "SOFE-DQN": (0.97, 0.78, 0.70, 0.65, 0.42),
}

# No state repeats within an episode, so only global counts say anything.
COUNTS = "counts(scope='global', slots=16384)"
SOFE = f"sofe({COUNTS}, window=5)"

ACTOR_CRITIC = {
    "hidden": [64, 64],
    "activation": "relu",
    "shared": False,
    "entropy": 0.002,
    "normalize_advantages": False,
    "normalize_returns": False,
}
Q_LEARNING = {"hidden": [64, 64], "learning_rate": 1e-3, "learning_starts": 0, "target_rate": 0.3, "replay": 20_000}
Q_LEARNING["offset_rate"] = 0
A2C = {**ACTOR_CRITIC, "name": "a2c", "rollout": 8}
PPO = {**ACTOR_CRITIC, "name": "ppo", "rollout": 32, "epochs": 4, "minibatches": 1}
PPO |= {"learning_rate": 3e-3, "adam_epsilon": 1e-3, "gae_lambda": 0.8}
DQN = {**Q_LEARNING, "name": "dqn", "rollout": 16, "epsilon": 0.05, "batch_size": 64, "activation": "leaky_relu"}
EXPLOITERS = {
    "a2c": {**ACTOR_CRITIC, "entropy": 1e-4, "max_importance": 10},
    "ppo": {**ACTOR_CRITIC, "entropy": 1e-4, "epochs": 2, "minibatches": 1, "adam_epsilon": 1e-3},
    "dqn": {**Q_LEARNING, "n_step": 5, "batch_size": 64, "update_every": 32},
}


def _method(bonus: str, agent: dict[str, Any], weight: float = 1, **others: Any) -> dict[str, Any]:
    return flattened({"bonus": bonus, "agent": agent, "reward": {"intrinsic": weight}, **others})


METHODS = {
    "none": _method("none", DQN),
    "counts-A2C": _method(COUNTS, A2C),
    "counts-PPO": _method(COUNTS, PPO),
    "counts-DQN": _method(COUNTS, DQN),
    **{
        f"DeRL-{name.upper()}": _method(COUNTS, {**A2C, "exploiter": name}, exploiter=settings)
        for name, settings in EXPLOITERS.items()
    },
    "SOFE-A2C": _method(SOFE, A2C),
    "SOFE-PPO": _method(SOFE, PPO),
    "SOFE-DQN": _method(SOFE, {**DQN, "n_step": 1, "replay": 5000}, 0.3),
    "preset": flattened(read_preset("deep-sea")),
}
ABLATIONS = {
    "preset without optimism": METHODS["preset"] | {"agent.optimism": 0, "agent.epsilon": 0.05},
    "preset without balance": METHODS["preset"] | {"agent.replay_repeats": 0, "agent.update_every": 16},
}


def _tasks(sizes: tuple[int, ...], episodes: int, between_evaluations: int = 1000) -> dict[str, dict[str, Any]]:
    return {
        f"intrigue/DeepSea-{size}": {
            "steps": episodes * size,
            "eval.every": between_evaluations * size,
            "log.every": between_evaluations * size,
        }
        for size in sizes
    }


PROTOCOL = {
    "env.copies": 4,
    "env.compact": True,
    "eval.episodes": 8,
    "eval.greedy": True,
    "checkpoint.every": 1_000_000,
}
NOTES = "A score is the mean of all evaluations during training: 8 greedy episodes after every 1,000. The best is 0.99."

STUDY = Study(
    name="deep-sea",
    question="How deep a sea can decoupled training, SOFE, plain counts and optimism each explore?",
    score="average_eval_return",
    pooled=True,
    budgets={
        "smoke": Budget(
            tasks=_tasks((10,), 32, 16),
            methods={name: METHODS[name] for name in ("none", "DeRL-PPO", "SOFE-DQN")},
            seeds=1,
            settings=PROTOCOL,
            notes=SMOKE_NOTES,
        ),
        "laptop": Budget(
            tasks=_tasks((14, 30), 10_000),
            methods=METHODS | ABLATIONS,
            seeds=5,
            settings=PROTOCOL,
            notes=f"A tenth of the protocol's 100,000 episodes, at two of its sizes. {NOTES}",
        ),
        "paper": Budget(
            tasks=_tasks(SIZES, 100_000),
            methods=METHODS,
            seeds=5,
            settings=PROTOCOL,
            notes=f"The talk's protocol of 100,000 episodes, with our agents' settings. {NOTES}",
        ),
    },
    published=tuple(
        Published(
            f"intrigue/DeepSea-{size}",
            method,
            "average_eval_return",
            score,
            "The talk on SOFE by Creus Castanyer and Berseth",
        )
        for method, scores in PUBLISHED.items()
        for size, score in zip(SIZES, scores, strict=True)
    ),
)
