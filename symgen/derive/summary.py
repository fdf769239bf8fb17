"""A sheet from a sample's size, mean and variance, as an exercise gives them.

It is worked on two different samples that have that summary, and shows only what is the same on both.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symgen.algebra.spaces import Space
from symgen.derive.tables import StandIn
from symgen.model.family import Family
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Step, as_number
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.names import name_of

Blocks = list[Step | Table | Plot]
_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Summary:
    """For a sheet's `data=`. With groups, each is a list, in the order of the covariate's values.

    Give the mean or the total. The variance, or its root `sd`, has the divisor n - 1.
    """

    n: ArrayLike
    mean: ArrayLike | None = None
    variance: ArrayLike | None = None
    sd: ArrayLike | None = None
    total: ArrayLike | None = None

    def groups(self) -> np.ndarray:
        """A row for each: its size, its mean, and its variance or NaN."""
        require((self.mean is None) != (self.total is None), "A Summary takes either mean or total.")
        require(self.variance is None or self.sd is None, "A Summary takes variance or sd, not both.")
        try:
            given = {name: np.array(value, float, ndmin=1) for name, value in vars(self).items() if value is not None}
            given = dict(zip(given, np.broadcast_arrays(*given.values()), strict=True))
        except (TypeError, ValueError):
            raise SymgenError("A Summary takes numbers, or lists with one number for each group.") from None
        n, spread = given["n"], given.get("variance", given.get("sd"))
        require(n.ndim == 1 and n.size and np.isfinite([*given.values()]).all(), "A Summary takes finite numbers.")
        require(np.all((n >= 1) & (n <= _MOST_ROWS) & (n % 1 == 0)), f"n must be whole, from 1 to {_MOST_ROWS:,}.")
        require(spread is None or np.all((spread >= 0) & (n > 1)), "A variance needs n > 1, and cannot be negative.")
        mean = given["total"] / n if self.mean is None else given["mean"]
        return np.column_stack([n, mean, n * np.nan if spread is None else spread ** (1 if self.sd is None else 2)])


def from_summary(blocks_of: Callable[[dict[str, Any]], Blocks], family: Any, options: dict[str, Any]) -> Blocks:
    """`blocks_of` takes the options that it uses out of the mapping, and so does this."""
    require(
        isinstance(family, Family) and len(family.data) == 1 and not any(key.is_Matrix for key in family.data),
        "A Summary describes one observed number. Pass the observations themselves.",
    )
    require(options.get("weights") is None, "A Summary has its own sizes. Leave out weights.")
    groups, (space,) = options["data"].groups(), family.data.values()
    require(not space.categorical, "Labels have no mean. Pass each label once, with its count in weights.")
    labels = _labels(family, len(groups))
    require(labels.keys().isdisjoint(options), f"A Summary's groups set the covariate. Leave out {''.join(labels)}.")
    for name, own in labels.items():
        options[name] = np.repeat([int(v) if v.is_Integer else float(v) for v in own], groups[:, 0].astype(int))
    samples = [StandIn(np.concatenate([_sample(space, own, way) for own in groups]).tolist()) for way in (0, 1)]
    try:
        other = blocks_of(options | {"data": samples[1]})
        options["data"] = samples[0]
        blocks = blocks_of(options)
    except SymgenError as error:
        cause = f"On a sample that was made to have this summary: {error} If you have the observations, pass those."
        raise (SymgenError(cause) if str(error).startswith("No estimate") else error) from None
    blocks = _common(blocks, other, scale=np.nanmax([*abs(groups[:, 1]), *np.sqrt(groups[:, 2])]))
    first = next((k for k, own in enumerate(blocks) if getattr(own, "rule", "") in ("data", "numbers", "decision")), 0)
    require(first, "This sheet needs more than a summary. Pass the observations themselves.")
    return [*blocks[:first], *_statement(blocks[first].section, groups, labels), *blocks[first:]]


def _labels(family: Family, count: int) -> dict[str, Sequence[sp.Expr]]:
    """The one covariate's values, which name the groups."""
    if not family.given and count == 1:
        return {}
    (key, space), *others = family.given.items() or [(None, Space())]
    space = space.with_end(1, sp.Integer(count), False) if space.categorical and space.high.is_Symbol else space
    is_finite = space.step and (space.high - space.low).is_Integer and space.high - space.low < 100
    values = space.members or (sp.Range(space.low, space.high + 1, space.step) if is_finite else ())
    require(
        not others and len(values) == count,
        f"This Summary has {count} group{'s' * (count > 1)}. That needs one covariate with as many values, as in "
        "given={g: {1, 2}}.",
    )
    return {name_of(key): [*values]}


def _sample(space: Space, group: np.ndarray, way: int) -> np.ndarray:
    """The second way is skewed, so that it has another median and other extremes."""
    n, mean, variance = group
    low, high = (float(end) if end.is_number else side * np.inf for end, side in ((space.low, -1), (space.high, 1)))
    require(low <= mean <= high, f"The mean {mean:g} is outside the support, {space}.")
    if space.discrete:
        is_plain = np.isnan(variance) and space.step == 1 and not space.members
        require(is_plain, "Of discrete data, a Summary takes only the total of counts. Pass the values, with weights.")
        total = round(n * mean)
        require(np.isclose(total, n * mean, rtol=1e-9), f"These counts would add up to {n * mean:g}. Give their total.")
        values = total // n + (np.arange(n) < total % n)
        rising, falling = int(np.sum(values >= high)), int(np.sum(values > low)) - 1
        if way and rising < falling:
            values[[rising, falling]] += 1, -1
        return values
    pattern = np.exp(np.arange(n) / n) if way else np.arange(n)
    pattern = (pattern - pattern.mean()) / (pattern.std(ddof=1) if n > 1 else 1)
    room = min(mean - low, high - mean, 1 + abs(mean))
    values = mean + pattern * (room / (4 + way) if np.isnan(variance) else np.sqrt(variance))
    require(low <= values.min() and values.max() <= high, "That variance is wide for the support. Pass the data.")
    return values


def _common(blocks: Blocks, others: Blocks, scale: float) -> Blocks:
    """A figure or a line of working that needs more than the summary is left out. A result that does is refused."""

    def same(a: Any, b: Any) -> bool:
        if isinstance(a, np.ndarray | float | sp.Number) and isinstance(b, np.ndarray | float | sp.Number):
            a, b = np.asarray(a, float), np.asarray(b, float)
            return a.shape == b.shape and np.allclose(a, b, rtol=2e-5, atol=1e-12 * scale, equal_nan=True)
        parts = [[*vars(own).values()] if is_dataclass(own) else getattr(own, "args", own) for own in (a, b)]
        if type(a) is type(b) and isinstance(parts[0], list | tuple) and parts[0]:
            return len(parts[0]) == len(parts[1]) and all(map(same, *parts))
        return bool(a == b)

    remedy = (
        "The results need more than this summary. Pass the variance too, if it is missing, or else the observations."
    )
    require([*map(type, blocks)] == [*map(type, others)], remedy)
    kept: Blocks = []
    for block, other in zip(blocks, others, strict=True):
        if block is other or same(block, other):
            kept.append(block)
        elif isinstance(block, Step) and isinstance(other, Step):
            require(block.rule != "decision", remedy)
            lines = tuple(own for own, twin in zip(block.lines, other.lines, strict=False) if same(own, twin))
            if same(block.reason, other.reason) and (lines or block.rule == "data"):
                kept.append(replace(block, lines=lines))
            elif block.rule == "data":
                kept.append(replace(block, reason=("That gives:",), lines=()))
        else:
            require(isinstance(block, Plot), remedy)
    return kept


def _statement(section: str, groups: np.ndarray, labels: Mapping[str, Sequence[sp.Expr]]) -> Blocks:
    n, mean, variance = groups.T
    columns = {"Size": n, "Mean": mean, "Total": n * mean}
    words = "Only a summary of the sample is given. The total is the size times the mean"
    if not np.isnan(variance).any():
        columns |= {"Variance": variance, "Sum of squares": (n - 1) * variance}
        words += ". The sum of squares about the mean is the variance times one less than the size"
    cells = [*labels.values(), *([*map(as_number, own)] for own in columns.values())]
    header = tuple((title,) for title in (*map(sp.Symbol, labels), *columns))
    rows = tuple(tuple((cell,) for cell in row) for row in zip(*cells, strict=True))
    return [Step(section, "summary", (f"{words}:",), detail=Detail.BRIEF), Table(section, header, rows)]
