from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import SMALL, located

import intrigue
from intrigue.bonuses import parse
from intrigue.envs.registry import register_installed_suites
from intrigue.runs.settings import Settings
from intrigue.studies import STUDIES, Budget, Study


@pytest.mark.parametrize("name", STUDIES)
def test_every_budget_names_real_tasks_and_settings_and_has_a_control(name):
    register_installed_suites()
    study = STUDIES[name]
    assert set(study.budgets) == {"smoke", "laptop", "paper"}
    assert name in intrigue.list("studies")["studies"]
    for budget in study.budgets.values():
        for task in budget.tasks:
            settings = [Settings.from_table(budget.table(task, method)) for method in budget.methods]
            assert len({(parse(one.bonus), one.agent) for one in settings}) == len(budget.methods)
            assert budget.env(task) in gym.registry or budget.env(task).startswith(("gymnax/", "intrigue/", "envpool/"))
        assert (study.control or "none") in budget.methods
    paper = study.budgets["paper"]
    assert all(figure.task in paper.tasks and figure.method in paper.methods for figure in study.published)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "task", "figure"),
    [
        ("minigrid", (), "1-*-coverage.png"),
        ("montezuma", "ALE/MontezumaRevenge-v5", "rooms.png"),
        ("curiosity", (), "curves-forward-loss.png"),
        ("noisy-tv", "static", "curves-tv.png"),
        ("deep-sea", (), "curves-evaluations.png"),
        ("sofe-mazes", (), "coverage.png"),
        ("procgen-maze", (), "scores.png"),
    ],
)
def test_smoke(name, task, figure):
    if name == "procgen-maze":
        located("envpool/MazeEasy-v0")
    results = intrigue.study(name, budget="smoke", task=task, out="out", progress=False)
    budget = STUDIES[name].budgets["smoke"]
    tasks = [known for known in budget.tasks if not task or known.endswith(task)]
    scored = [(row["task"], row["method"], row["status"]) for row in results.rows if row["metric"] == "final_return"]
    assert scored == [(task, method, "ok") for task in tasks for method in budget.methods]
    assert len(list(Path("out/report-files").glob(figure))) == 1
    for cited in [figure for figure in STUDIES[name].published if figure.method in budget.methods][:1]:
        assert cited.source in results.report.read_text()


@pytest.mark.slow
def test_each_seed_of_feature_transfer_starts_from_its_own_curiosity_run():
    results = intrigue.study("feature-transfer", budget="smoke", seeds=2, out="out", progress=False)
    assert not results.failed
    assert [row.gain is None for row in results.summary] == [True, False, False, False]
    assert Path("out/report-files/curves-inverse-loss.png").exists()
    screen = np.random.default_rng(0).integers(256, size=(84, 84))

    def features(method, seed):
        return intrigue.load(f"out/trials/ALE-Breakout-v5/{method}/seed-{seed}").encoder()(screen)

    for seed in 0, 1:
        np.testing.assert_array_equal(features("frozen", seed), features("curiosity-only", seed))
    assert (features("frozen", 0) != features("frozen", 1)).all()


def test_a_trial_whose_encoder_was_never_learned_is_reported_as_failed():
    methods = {"lender": {"env.kwargs.fault": "nan"}, "borrower": {"env.kwargs.fault": "nan", "bonus": "none"}}
    gym.register("Faulty-v0", "support:Faulty")
    budget = Budget(tasks={"Faulty-v0": SMALL}, methods=methods, seeds=1, encoders={"borrower": "lender"})
    study = Study(name="faulty", question="", budgets={"laptop": budget})
    results = intrigue.study(study, method="borrower", workers=0, progress=False)
    assert [failure["method"] for failure in results.failed] == ["lender", "borrower"]
    assert "needs the encoder" in results.failed[1]["error"]


@pytest.mark.parametrize("options", [{"budget": "lapto"}, {"task": "Atari"}, {"method": "rn"}])
def test_an_unknown_part_is_refused(options):
    with pytest.raises(intrigue.UsageError, match=f"Unknown {next(iter(options))}"):
        intrigue.study("minigrid", **options)
