"""Comparisons and studies. A study is a file here and a line in `STUDIES`."""

from intrigue.studies import (
    curiosity,
    deep_sea,
    feature_transfer,
    minigrid,
    montezuma,
    noisy_tv,
    procgen_maze,
    sofe_mazes,
)
from intrigue.studies.base import Budget, Study
from intrigue.sweeps.folder import Published

STUDIES = {
    file.STUDY.name: file.STUDY
    for file in (minigrid, montezuma, curiosity, feature_transfer, noisy_tv, deep_sea, sofe_mazes, procgen_maze)
}

__all__ = ["STUDIES", "Budget", "Published", "Study"]
