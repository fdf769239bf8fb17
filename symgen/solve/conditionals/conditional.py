"""A variable's full conditional distribution, in the first form that fits its terms."""

from collections.abc import Iterable

from symgen.algebra.tensors import Term
from symgen.model.nodes import Node
from symgen.solve.conditionals.base import Conditional, Setting
from symgen.solve.conditionals.chains import GaussianChain, LabelChain
from symgen.solve.conditionals.definite import WishartConditional
from symgen.solve.conditionals.gaussian import Gaussian
from symgen.solve.conditionals.kernel import kernel_of
from symgen.solve.conditionals.labels import Enumerated
from symgen.solve.conditionals.numerical import Numerical
from symgen.solve.conditionals.statistics import DirichletConditional, ScalarConditional

FORMS: tuple[type[Conditional], ...] = (
    Enumerated,
    LabelChain,
    DirichletConditional,
    WishartConditional,
    Gaussian,
    GaussianChain,
    ScalarConditional,
    Numerical,
)


def conditional(log_joint: Iterable[Term], node: Node, setting: Setting) -> Conditional | None:
    kernel = kernel_of(log_joint, node, [other for other in setting.outer if other.space.categorical])
    for form in (*setting.preferred, *FORMS):
        taken = set(setting.arrays.taken)
        if found := form.find(kernel, setting):
            return found
        setting.arrays.taken = taken
    return None
