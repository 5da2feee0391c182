"""Bonuses as text, such as `rnd + 0.1*counts(scope='global')`. The text is parsed, never evaluated."""

import ast
import dataclasses
from typing import Any, NoReturn

from intrigue.bonuses.base import Arithmetic, Bonus, NoBonus, Scaled, Sum
from intrigue.bonuses.counts import Counts, FirstVisit
from intrigue.bonuses.disagreement import Disagreement
from intrigue.bonuses.dynamics import Dynamics
from intrigue.bonuses.e3b import E3B
from intrigue.bonuses.icm import ICM, RIDE
from intrigue.bonuses.noveld import NovelD
from intrigue.bonuses.rnd import RND
from intrigue.bonuses.smax import SMax
from intrigue.bonuses.sofe import SOFE
from intrigue.core.errors import UsageError, unknown
from intrigue.core.options import build
from intrigue.core.spec import Spec

MAX_LENGTH = 4000
MAX_OPERATORS = 64


@dataclasses.dataclass(frozen=True)
class Auto(Bonus):
    """Chosen from the spaces. The run records the choice."""

    @staticmethod
    def choose(spec: Spec) -> Bonus:
        if spec.has_large_image:
            return RND(learning_rate=1e-4, samples=1024)
        if spec.has_symbolic_grid:  # these tend to be laid out anew for each episode, so lifelong counts mislead
            return FirstVisit()
        return FirstVisit() * Counts(scope="global")

    def step(self, state: Any, memory: Any, transition: Any) -> NoReturn:
        raise UsageError("auto stands for another bonus. Call Auto.choose(spec) to get it.")


BONUSES: dict[str, type[Bonus]] = {
    "auto": Auto,
    "none": NoBonus,
    "counts": Counts,
    "first_visit": FirstVisit,
    "rnd": RND,
    "noveld": NovelD,
    "icm": ICM,
    "dynamics": Dynamics,
    "disagreement": Disagreement,
    "ride": RIDE,
    "e3b": E3B,
    "smax": SMax,
    "sofe": SOFE,
}
_NAMES = {cls: name for name, cls in BONUSES.items()}


def parse(text: str) -> Bonus:
    """The bonus that `text` describes."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"The bonus has {len(text)} characters. Shorten it to {MAX_LENGTH}.")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise _malformed(text) from None
    if (
        sum(isinstance(node, ast.BinOp | ast.UnaryOp) or bool(getattr(node, "args", ())) for node in ast.walk(tree))
        > MAX_OPERATORS
    ):
        raise UsageError(f"The bonus has too many parts. Use at most {MAX_OPERATORS} operators.")
    bonus = _read(tree)
    if not isinstance(bonus, Bonus):
        raise _malformed(text)
    return bonus


def _read(node: ast.expr) -> Any:
    match node:
        case ast.Name(name):
            return _make(name, {})
        case ast.Call(ast.Name(name), [], keywords):
            return _make(name, _arguments(keywords))
        case ast.Call(ast.Name(name), [operand], keywords) if BONUSES.get(name, SOFE) is SOFE:
            return _make(name, {**_arguments(keywords), "bonus": _read(operand)})
        case ast.BinOp(left, ast.Mult(), right):
            return _read(left) * _read(right)
        case ast.BinOp(left, ast.Add(), right):
            terms = _read(left), _read(right)
            if all(isinstance(term, Bonus) for term in terms):
                return Sum.of(*terms)
        case ast.Constant() | ast.UnaryOp():
            number = _literal(node)
            if type(number) in (int, float) and abs(number) < 1e30:
                return float(number)
    raise _malformed(ast.unparse(node))


def _arguments(keywords: list[ast.keyword]) -> dict[str, Any]:
    return {keyword.arg or "**": _literal(keyword.value) for keyword in keywords}


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise _malformed(ast.unparse(node)) from None


def _make(name: str, arguments: dict[str, Any]) -> Bonus:
    if name not in BONUSES:
        raise unknown("bonus", name, BONUSES)
    if name == "sofe" and not isinstance(arguments.get("bonus"), Bonus):
        raise UsageError("sofe wraps another bonus. Name it first, without quotes: sofe(e3b, ellipsoid='matrix').")
    if arguments and not dataclasses.fields(BONUSES[name]):  # type: ignore[arg-type]
        raise UsageError(f"The bonus {name} takes no arguments. Leave them out.")
    return build(BONUSES[name], arguments, f"{name}.")


def _malformed(text: str) -> UsageError:
    return UsageError(
        f"Cannot read {text!r} in the bonus. Write names with keyword arguments, joined by + and *, "
        "with text in quotes: rnd + 0.1*counts(scope='global')."
    )


def resolve(bonus: Bonus, spec: Spec) -> Bonus:
    """The bonus with each `auto` replaced by its choice."""
    if isinstance(bonus, Arithmetic):
        parts = [resolve(part, spec) for part in bonus.operands]
        # Built as `parse` would build it, so that the stored text gives the same tree of state.
        return bonus.factor * parts[0] if isinstance(bonus, Scaled) else bonus.of(*parts)
    if isinstance(bonus, SOFE):
        return dataclasses.replace(bonus, bonus=resolve(bonus.bonus, spec))
    return Auto.choose(spec) if isinstance(bonus, Auto) else bonus


def describe(bonus: Bonus, defaults: bool = True) -> str:
    """Text that `parse` turns back into the same bonus. A user's own class appears by its name alone."""
    if isinstance(bonus, Arithmetic):
        texts = [
            f"({describe(part, defaults)})" if isinstance(part, Arithmetic) else describe(part, defaults)
            for part in bonus.operands
        ]
        if isinstance(bonus, Scaled):
            return f"{bonus.factor!r}*{texts[0]}"
        return (" + " if isinstance(bonus, Sum) else "*").join(texts)
    if type(bonus) not in _NAMES:
        return f"<{type(bonus).__name__}>"
    values = [(field, getattr(bonus, field.name)) for field in dataclasses.fields(bonus)]  # type: ignore[arg-type]
    arguments = [f"{field.name}={value!r}" for field, value in values if defaults or value != field.default]
    if isinstance(bonus, SOFE):
        arguments = [describe(bonus.bonus, defaults), *arguments[:-1]]
    return _NAMES[type(bonus)] + (f"({', '.join(arguments)})" if arguments else "")
