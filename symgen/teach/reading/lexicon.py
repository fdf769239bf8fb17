"""The words that a reader knows: mathematics' own, and those of one question."""

from collections.abc import Mapping
from dataclasses import dataclass, field


def _spelled(table: str) -> dict[str, str]:
    """From "log=ln exp" to each spelling's first name."""
    return {word: group.split("=")[0] for group in table.split() for word in group.split("=")}


REDUCERS = _spelled(
    "sum prod=product mean=avg=average max=amax=maximum min=amin=minimum median=med count "
    "count_nonzero var=variance varp=pvariance vars=var1 std stdp=stdevp=pstdev sd=stdev=stdevs=std1"
)
FUNCTIONS = _spelled(
    "log=ln log10 log2 log1p expm1 exp sqrt abs=fabs=absolute sign=sgn floor ceil=ceiling square power=pow "
    "sin cos tan cot sec csc sinh cosh tanh coth sech csch arcsin=asin arccos=acos arctan=atan atan2=arctan2 "
    "arsinh=asinh=arcsinh arcosh=acosh=arccosh artanh=atanh=arctanh erf erfc erfinv sigmoid=expit=logistic logit "
    "factorial=fact binom=binomial=comb=choose=nCr loggamma=gammaln=lgamma=log_gamma digamma trigamma polygamma betaln "
    "besseli=iv besselk=kv besselj bessely i0 i1 lambertw=LambertW xlogy logaddexp qnorm=ppf quantile indicator=ind "
    "inv=inverse pinv det tr=trace diag transpose outer kron vec dot=inner=matmul norm solve eye=identity cov "
    "len=length sort cases array=asarray=matrix=Matrix=float=rbind range zip"
)
LETTER_FUNCTIONS = _spelled("gamma=Gamma beta=B=Beta binom=C psi=Psi Phi phi=varphi zeta delta") | {
    "sigma": "sigmoid",
    "I": "besseli",
    "K": "besselk",
    "W": "lambertw",
    "t": "transpose",
}
"""Functions only before a bracket, and where the question has no variable of the name."""
MARKS = _spelled("hat=widehat=mle=MLE=ML=ml=MAP=map=new bar=overline tilde=widetilde")
KEYWORDS = frozenset({"for", "in", "if", "where", "with", "and", "or", "otherwise", "when", "then", "mod"})
OPTIONS = frozenset({"axis", "ddof", "bias", "rowvar", "log", "nrow", "ncol", "byrow", "weights"})
CONSTANTS = frozenset({"pi", "e", "oo", "I", "const", "gamma"})


@dataclass(frozen=True, eq=False)
class Lexicon:
    names: Mapping[str, str]
    """Each way to type a name, and the name."""
    indexed: frozenset[str] = frozenset()
    """The names that take subscripts."""
    observed: frozenset[str] = frozenset()
    """The names whose first subscript is the row of the sample."""
    letters: tuple[str, ...] = ()
    """The question's own free indices."""
    roots: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    """sigma, for a variable that is shown as sigma^2, with that variable and the power."""
    size: str = "n"
    asked: frozenset[str] = frozenset()
    """The names in the right answer."""
    kind: str = ""
    """Of the question. A "bound" may follow a ≥ as well as an =, and in an "interval", +- is ±."""

    labels: frozenset[str] = frozenset()
    """The observed names whose values are categories."""
    items: int = 0
    """How many entries the answer has, if it is a list such as an interval."""
    has_matrices: bool = False
    is_continuous: bool = False
    """Whether no data are discrete, so that < and ≤ are the same."""

    ranks: Mapping[str, int] = field(default_factory=dict)
    """Only for a model of several variables: how many indices each name takes."""
    latent: frozenset[str] = frozenset()
    data: frozenset[str] = frozenset()
    sizes: frozenset[str] = frozenset()
    distributions: Mapping[str, int] = field(default_factory=dict)
    """Those that may be named inside a formula, with their numbers of parameters."""
    is_chain: bool = False

    def declares(self, word: str) -> bool:
        return word in self.names or word in self.roots
