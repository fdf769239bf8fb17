"""What is generated for one model. Each function takes arrays by their keys, and returns some by theirs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from symgen.runtime.data.labels import Axes
from symgen.runtime.kernels import Layout
from symgen.runtime.ranges import Range

State = dict[str, Any]
"""Arrays by their keys."""
Derived = Callable[..., State]


class Declared(NamedTuple):
    key: str
    role: str
    lengths: tuple[str, ...]
    """Of all its axes, a plate first."""
    allowed: Range
    categories: str | None = None
    is_local: bool = False
    """Whether new rows bring new copies of it."""
    is_vector: bool = False


class Updater(NamedTuple):
    variables: tuple[str, ...]
    update: Derived
    sets: tuple[str, ...] = ()
    """The keys that it may return."""
    start: Derived | None = None
    draw: Derived | None = None
    coordinates: tuple[tuple[str, Range, str | None, str], ...] = ()
    """Arrays that may be extrapolated: the key, the range, and the key and the axes of their curvatures, if any."""
    refresh: Derived | None = None


@dataclass(frozen=True, kw_only=True)
class JointKernels:
    """A sweep is the `leading` updates, the objective, and the `others`."""

    title: str
    kind: str
    variables: Mapping[str, Declared]
    size_keys: Mapping[str, str]
    rows: str
    leading: tuple[Updater, ...] = ()
    others: tuple[Updater, ...] = ()
    objective: Derived
    summaries: Mapping[str, Derived] = field(default_factory=dict)
    draws: Mapping[str, Derived | str] = field(default_factory=dict)
    """From the model itself, parents first. Or why that cannot be done."""
    gradients: Derived | None = None
    """Of the objective in each parameter, where the `others` are all M-steps."""
    margins: Derived | None = None
    parameter_margins: Derived | None = None
    quadratic: str | None = None
    """If the rows count only through their mean and covariance: "", or the label given which they do."""
    logits: Derived | None = None
    label_keys: tuple[str, ...] = ()
    """Of that label's probabilities and log-normaliser."""
    is_chain: bool = False
    sparse: str | None = None
    """A table of counts that is read only where it is not zero."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    seen: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    """For each variable that may have gaps: the key of its mask, and the mask's number of axes."""
    imputed: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each whose gaps are a latent variable: the key of their mask, and that variable's name."""
    with_gaps: Callable[[], "JointKernels"] | None = None

    # What `read` asks of any kernels.
    numbered = False
    parameter_constraints = None

    def having(self, *roles: str) -> tuple[str, ...]:
        return tuple(name for name, own in self.variables.items() if own.role in roles)

    data = cached_property(lambda self: self.having("data"))
    given = cached_property(lambda self: self.having("given"))
    params = cached_property(lambda self: self.having("params"))
    known = cached_property(lambda self: self.having("known"))
    sizes = cached_property(lambda self: tuple(name for name in self.size_keys if name != self.rows))

    coordinates = cached_property(lambda self: tuple(own for update in self.others for own in update.coordinates))

    @cached_property
    def local(self) -> tuple[Updater, ...]:
        """Those of the `others` that are factors of local variables."""
        return tuple(own for own in self.others if self.variables[own.variables[0]].is_local)

    @cached_property
    def has_coupled_labels(self) -> bool:
        """Whether the rows' labels, or the splits of their counts, take turns with other local factors."""
        by_label = (not own.variables or self.variables[own.variables[0]].categories for own in self.leading)
        return bool(self.local) and any(by_label)

    @cached_property
    def layouts(self) -> dict[str, Layout]:
        own = {name: self.variables[name] for name in self.having("data", "given", "params", "known")}
        return {name: Layout(v.lengths[v.role in ("data", "given") :], v.categories) for name, v in own.items()}

    def spaces(self, *_: Any) -> Sequence[Range]:
        return [self.variables[name].allowed for name in self.params + self.known]

    def shape_of(self, name: str, state: State) -> tuple[int, ...]:
        return tuple(self.length_of(length, state) for length in self.variables[name].lengths)

    def length_of(self, length: str, state: State) -> int:
        return int(
            length if length.isdigit() else state["row_count" if length == self.rows else self.size_keys[length]]
        )

    def entry_name(self, name: str, place: tuple[int, ...], axes: Axes) -> str:
        lengths = self.variables[name].lengths
        labels = (str(axes.labels(length, k + 1)[k]) for length, k in zip(lengths, place, strict=False))
        return f"{name}[{', '.join(labels)}]" if place else name

    def with_rows(self, state: State, rows: Any, names: Sequence[str]) -> State:
        """With only those rows of these variables, each of weight one."""
        count = len(rows) if hasattr(rows, "shape") else len(range(state["row_count"])[rows])
        columns = {key: state[key][rows] for key in (self.variables[name].key for name in names)}
        return state | columns | {"row_count": count, self.size_keys[self.rows]: count, "weights": None}

    def weighted(self, state: State, weights: Any) -> State:
        return state | {"weights": weights, self.size_keys[self.rows]: weights.sum()}

    def is_by_row(self, name: str) -> bool:
        return self.variables[name].lengths[:1] == (self.rows,)
