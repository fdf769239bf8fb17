"""What a censored or truncated family rests on: its base is a density, and the derived tails are that density's."""

from symgen.model.censoring import PartlyObserved
from symgen.model.model import model_of
from symgen.runtime.errors import SymgenError
from symgen.verify.checker import Checker
from symgen.verify.claims import fault
from symgen.verify.evaluate import mp, value_of
from symgen.verify.family import check_family


def check_partly_observed(checker: Checker) -> None:
    family = checker.model.family
    assert isinstance(family, PartlyObserved)
    _check_tails(family)
    space = family.tails.space
    moving = [end for end in (space.low, space.high) if end.free_symbols] if family.truncation else []
    refusal = SymgenError(
        f"symgen cannot truncate this family: its support, {space}, moves, and at some values nothing of it lies "
        "between the limits. Fix the parameters in its ends."
    )
    if len(moving) == 2:
        raise refusal
    try:
        check_family(checker)
    except SymgenError as error:
        raise (refusal if moving and "not a density" in str(error) else error) from None


def _check_tails(family: PartlyObserved) -> None:
    check_family(checker := Checker(model_of(family.base)))
    tails, name = family.tails, checker.model.data[0].name
    if tails.closed is None:
        return
    below, above = tails.public(tails.closed.below), tails.public(tails.closed.above)
    for values in (trial.constants | row for trial in checker.trials[:2] for row in trial.rows[:3]):
        x, density = values[name], mp.exp(checker.log_density(values))
        step = mp.mpf(float(tails.space.step or 0)) or mp.mpf("1e-20") * (abs(x) or 1)
        here, before = (value_of(below, values | {name: at}) for at in (x, x - step))
        rise = (here - before) / (1 if tails.space.discrete else step)
        is_wrong = abs(rise - density) > 1e-8 * (1 + density) or abs(here + value_of(above, values) - 1) > 1e-8
        if is_wrong or here < -1e-8 or here > 1 + 1e-8:
            raise fault(f"the distribution function {below} is not that of the density at {name} = {float(x):g}")
