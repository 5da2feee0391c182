"""Exploration bonuses. Add and multiply them with `+` and `*`, or subclass `Bonus` to write your own."""

from intrigue.bonuses.base import Bonus, NoBonus, Product, Scaled, Sum
from intrigue.bonuses.counts import Counts, FirstVisit
from intrigue.bonuses.disagreement import Disagreement
from intrigue.bonuses.dynamics import Dynamics
from intrigue.bonuses.e3b import E3B
from intrigue.bonuses.expression import BONUSES, Auto, parse
from intrigue.bonuses.icm import ICM, RIDE
from intrigue.bonuses.noveld import NovelD
from intrigue.bonuses.rnd import RND
from intrigue.bonuses.smax import SMax
from intrigue.bonuses.sofe import SOFE
from intrigue.bonuses.statistics import Statistics

__all__ = [
    "BONUSES",
    "E3B",
    "ICM",
    "RIDE",
    "RND",
    "SOFE",
    "Auto",
    "Bonus",
    "Counts",
    "Disagreement",
    "Dynamics",
    "FirstVisit",
    "NoBonus",
    "NovelD",
    "Product",
    "SMax",
    "Scaled",
    "Statistics",
    "Sum",
    "parse",
]
