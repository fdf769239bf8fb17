"""What is generated for one family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from symgen.runtime.data.summaries import Summary
from symgen.runtime.ranges import Range


class Layout(NamedTuple):
    """Of one value of a variable. Each length is the name of a size, or a number as text."""

    lengths: tuple[str, ...] = ()
    categories: str | None = None
    """For labels, how many there are."""


class Units(NamedTuple):
    """Where x -> shift + scale * x maps a family onto itself: what that does to each parameter and constant."""

    powers: tuple[float, ...]
    shifts: tuple[float, ...] | None
    reach: float = 32
    """Data within this factor of unit spread are fitted as they are."""


@dataclass(frozen=True)
class Kernels:
    """Arguments go in the order data, given, params, known, sizes. The last two are called the constants."""

    title: str
    fingerprint: str
    data: tuple[str, ...]
    given: tuple[str, ...]
    params: tuple[str, ...]
    known: tuple[str, ...]
    sizes: tuple[str, ...]
    layouts: Mapping[str, Layout]
    spaces: Callable[..., Sequence[Range]]
    """Of the parameters and the known constants."""
    support: Callable[..., Sequence[Range]]
    widest_support: Callable[..., Sequence[Range]]
    """Over all values of the parameters, which it does not take."""
    log_density: Callable[..., Any]
    gradient: Callable[..., Sequence[Any]]
    """Of the mean log-density. It takes the rows in place of the columns."""
    summaries: Callable[..., Mapping[str, Summary]]
    estimate: Callable[..., tuple[Sequence[Any], Any]]
    """From the rows, the axes, the constants and the summaries' values, to the estimates and the mean log-density."""
    needs_rows: bool
    """Whether the summaries are not enough."""
    summed: tuple[str, ...] = ()
    """The columns whose mean is among the summaries, which therefore need no test for being finite."""
    numbered: bool = False
    """Whether the density treats categories as the numbers 1, 2, ..."""
    normalised: bool = True
    units: Units | None = None
    parameter_constraints: Callable[..., Mapping[str, Any]] | None = None
    """For each constraint, in words, whether it holds."""
    data_constraints: Callable[..., Mapping[str, Any]] | None = None
    domain: Callable[..., Mapping[str, Any]] | None = None
    """By its formula, each function of the covariates, the parameters and the constants that must not be negative."""
    mean: Callable[..., Any] | None = None
    """Of the data, given the covariates, the parameters and the constants."""
    log_probabilities: Callable[..., Any] | None = None
    """The same arguments give the log-density of every label."""
    fixed: Mapping[str, Any] | None = None
    """The values of known arrays that a call need not give."""
    likelihood: Callable[..., Sequence[Any]] | None = None
    """The mean log-density less a constant, then its derivatives: from the parameters and the summaries' values."""
    feasibility: Callable[..., Sequence[Any]] | None = None
    """How far inside each end of the support that moves the nearest row is. It takes rows and summaries' values."""
    breaks: Callable[..., Sequence[Any]] | None = None
    """From a row, as `log_density`, to margins that are zero at each kink, jump or end that a parameter moves."""
    excess: Callable[..., Sequence[Any]] | None = None
    """What the constraints on the parameters hold at zero, besides the simplexes'."""
    second_order: Callable[..., tuple[Any, Any]] | None = None
    """As `gradient`, but over all the parameters' entries in turn, and with the Hessian."""
    standard_form: Callable[..., Any] | None = None
    """From the covariates, the parameters and the constants."""
    location: Callable[..., Any] | None = None
    """From the same, where there is no such form, and the covariates only shift the data: by how much."""
    completed_square: Callable[..., tuple[Any, Any]] | None = None
    """The centre and covariance, where the log-density is quadratic in one vector and there is no covariate."""
    observation: Any = None
    """For censored or truncated rows, what turns the user's columns into these."""
    underlying: Callable[[], "Kernels"] | None = None
    """Those of the family before that."""
    with_intervals: Callable[[], "Kernels"] | None = None
    """Those for any kind of censoring, where these are for the right alone."""
    draw_vectors: Callable[..., Any] | None = None
    """The runtime's own, named here so that only a family of several numbers exports it."""
    kinked: bool = False
    """Whether a parameter moves a kink or a jump in the log-density."""
    cancels: bool = False
    """Whether the formula for a fit's log-likelihood may lose its digits."""
    intervals_need_rows: bool = True
    has_one_maximum: bool = False
    """Whether that is proved."""
    has_sums: bool = False
    """Whether the density sums over an index, whose axis would clash with one of many values of a parameter."""

    def constraints_met(self, columns: Sequence[Any], constants: Sequence[Any]) -> Mapping[str, Any]:
        """For each constraint on the data, in words, whether each row meets it."""
        return self.data_constraints(*columns, *constants) if self.data_constraints else {}

    @property
    def columns(self) -> tuple[str, ...]:
        return self.data + self.given

    @cached_property
    def has_labels(self) -> bool:
        return any(layout.categories for layout in self.layouts.values())

    @cached_property
    def extents(self) -> dict[str, tuple[tuple[str | int, ...], bool]]:
        """For each variable, the lengths of its array, with "" for the rows, and whether it has rows."""
        lengths = {name: [int(k) if k.isdigit() else k for k in own.lengths] for name, own in self.layouts.items()}
        return {
            name: (("", *own), True) if name in self.columns else (tuple(own), False) for name, own in lengths.items()
        }

    @property
    def observes_one_number(self) -> bool:
        """Or one label, and with a density that can be integrated."""
        return self.normalised and len(self.data) == 1 and not self.layouts[self.data[0]].lengths

    @property
    def is_scalar(self) -> bool:
        """Whether a row is one free number, and every parameter and constant is a number too."""
        is_plain = all(not (layout.lengths or layout.categories) for layout in self.layouts.values())
        return is_plain and len(self.columns) == 1 and not (self.sizes or self.data_constraints)
