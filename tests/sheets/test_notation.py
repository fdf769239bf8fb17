import pytest
import sympy as sp

from symgen.record import written as w
from symgen.record.steps import line
from symgen.runtime.errors import SymgenError
from symgen.sheets import formula
from tests.sheets import samples as s
from tests.sheets.samples import Sigma, alpha, k, lam, m, mu, n, p, r, sigma, total, x, x_bar, xi, y

SUM = r"\sum_{i=1}^n"
PREDICTION = sp.Trace(s.weights.T * s.vector)

LATEX = [
    ((mu - xi) ** 2, r"(x_i - \mu)^2"),
    (sp.Abs(xi - mu) + sp.cos(x - mu), r"\lvert x_i - \mu\rvert + \cos(x - \mu)"),
    (sp.log(p) * xi, r"x_i \log p"),
    (-r / (-r - x_bar), r"\frac{r}{r + \bar{x}}"),
    (-p / (p - 1), r"\frac{p}{1 - p}"),
    (s.NORMAL, r"\frac{1}{\sqrt{2 \pi}\,\sigma} \exp\left(-\frac{(x - \mu)^2}{2 \sigma^2}\right)"),
    (
        s.NORMAL_LOG,
        rf"-\frac{{n}}{{2}} \log(2 \pi) - n \log \sigma - \frac{{1}}{{2 \sigma^2}} {SUM} (x_i - \mu)^2",
    ),
    (s.GAMMA, r"\frac{\beta^\alpha}{\Gamma(\alpha)} x^{\alpha-1} e^{-\beta x}"),
    (lam**x * sp.exp(-lam) / sp.factorial(x), r"\frac{\lambda^x e^{-\lambda}}{x!}"),
    (sp.binomial(m, x) * p**x * (1 - p) ** (m - x), r"\binom{m}{x} p^x (1 - p)^{m-x}"),
    (sp.sqrt(2) * sp.sqrt(total(xi**2)) / (2 * sp.sqrt(n)), rf"\sqrt{{\frac{{1}}{{2 n}} {SUM} x_i^2}}"),
    (sp.sqrt(lam) / (sp.sqrt(2 * sp.pi) * x ** sp.Rational(3, 2)), r"\sqrt{\frac{\lambda}{2 \pi x^3}}"),
    (total(xi**k) ** (1 / k) / n ** (1 / k), rf"\left(\frac{{1}}{{n}} {SUM} x_i^k\right)^{{1/k}}"),
    (total(xi) + total(xi**2) - k, rf"{SUM} x_i + {SUM} x_i^2 - k"),
    (n / total(xi), rf"\frac{{n}}{{{SUM} x_i}}"),
    (sp.log(lam) * total(xi), rf"\log(\lambda) {SUM} x_i"),
    (total(xi) * total(xi**2), rf"\left({SUM} x_i\right) \left({SUM} x_i^2\right)"),
    (sp.polygamma(1, alpha) - sp.loggamma(alpha), r"\psi'(\alpha) - \log \Gamma(\alpha)"),
    (sp.LambertW(x, -1), "W_{-1}(x)"),
    (sp.Float(-1.2345678e-9), r"-1.23457 \times 10^{-9}"),
    (sp.Float("2e-400"), r"2 \times 10^{-400}"),
    (sp.Float(1500.0), "1500"),
    (sp.Mul(2, 2**x, evaluate=False), r"2 \cdot 2^x"),
    (sp.Mul(-1, x - 1, evaluate=False), "-(x - 1)"),
    (sp.Pow(sp.Rational(-2, 3), -1, evaluate=False), r"\frac{1}{-\frac{2}{3}}"),
    (sp.Symbol("sigma^2") ** 2, r"\sigma^4"),
    (sp.cosh(x) ** 2 - sp.sin(mu - xi), r"\cosh^2 x + \sin(x_i - \mu)"),
    (k / (lam * lam**k), r"\frac{k}{\lambda^{k+1}}"),
    (sp.Derivative(sp.zeta(k), k) / sp.zeta(k), r"\frac{\zeta'(k)}{\zeta(k)}"),
    (1 - x_bar + sp.sqrt(x_bar**2 + 6 * x_bar + 1), r"1 - \bar{x} + \sqrt{\bar{x}^2 + 6 \bar{x} + 1}"),
    (sp.Symbol("x_m_hat"), r"\hat{x}_m"),
    (sp.Symbol("x_min"), r"x_{\mathrm{min}}"),
    (sp.Symbol("cal_L"), r"\mathcal{L}"),
    (sp.Symbol("λ2"), r"\lambda_2"),
    (sp.IndexedBase("A")[sp.IndexedBase("prev")[s.i], xi], r"A_{\mathrm{prev}_i,x_i}"),
    (w.Indicator((x >= 0) & (x < m)), r"\mathbf{1}[0 \le x < m]"),
    (w.Ordered(x, n), "x_{(n)}"),
    (w.WholeNumbers(sp.S.Zero, sp.oo), r"\{0, 1, 2, \dots\}"),
    (w.Partial(s.ell, mu, mu), r"\frac{\partial^2\ell}{\partial\mu^2}"),
    (line(mu, "in", sp.Interval.Lopen(0, 1)), r"\mu \in (0, 1]"),
    (w.Expected(w.Given(y, x), mu), r"\mathbb{E}_\mu[y \mid x]"),
    (w.Variance(x) / n, r"\frac{\operatorname{Var}(x)}{n}"),
    (sp.log(w.Probability(w.Given(sp.Eq(y, k), x))), r"\log \operatorname{Pr}(y = k \mid x)"),
    (w.ArgMax(p * x, k), r"\mathop{\mathrm{arg\,max}}_k p x"),
    (w.IntegralOver(x + 1, x, sp.Symbol("R")), r"\int_R (x + 1)\,\mathrm{d}x"),
    (w.Iterate(mu, k + 1) ** 2, r"(\mu^{(k+1)})^2"),
    (line(x, "to in distribution", w.PlusMinus(mu, sigma)), r"x \xrightarrow{d} \mu \pm \sigma"),
    (line(mu, "in", w.Between(x, y)), r"\mu \in [x, y]"),
    (PREDICTION**2, r"(\mathbf{w}^\top \mathbf{x})^2"),
    (
        sp.Trace(Sigma.I * s.d_Sigma),
        r"\operatorname{tr}(\boldsymbol{\Sigma}^{-1}\,\mathrm{d}\boldsymbol{\Sigma})",
    ),
]

TEXT = [
    (line(s.sigma_hat, "=", sp.sqrt(total((xi - x_bar) ** 2) / n)), "σ̂ = √((1/n) Σᵢ (xᵢ − x̄)²)"),
    (s.GAMMA_LOG, "n α log β − n log Γ(α) + (α − 1) Σᵢ log xᵢ − β Σᵢ xᵢ"),
    (sp.log(x) / (y * sigma), "(log x)/(σ y)"),
    (-s.QUADRATIC / 2, "−(1/2) (x − μ)ᵀ Σ⁻¹ (x − μ)"),
    (PREDICTION * s.vector, "(wᵀ x) x"),
    (w.MatrixSum(s.residual * s.residual.T, s.i, sp.S.One, n) / n, "(1/n) Σᵢ (xᵢ − μ) (xᵢ − μ)ᵀ"),
    (Sigma[0, 1], "Σ₁,₂"),
    (w.SampleQuantile(xi, sp.S.Half, sp.S.One, s.i), "median(xᵢ)"),
    (sp.Piecewise((1 / m, x < m), (0, True)), "{1/m, if m > x; 0, otherwise}"),
]


@pytest.mark.parametrize(("expr", "expected"), LATEX, ids=[expected for _, expected in LATEX])
def test_latex_has_textbook_shape(expr, expected):
    assert formula(expr, s.VOCABULARY, "latex") == expected


@pytest.mark.parametrize(("expr", "expected"), TEXT, ids=range(len(TEXT)))
def test_text_is_linear_and_unambiguous(expr, expected):
    assert formula(expr, s.VOCABULARY, "text") == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"sample_size": "N", "log": "ln"}, r"N \ln \hat{p}_j"),
        ({"estimate": "mle"}, r"n \log p_{j,\mathrm{MLE}}"),
        ({"names": {p: "theta_1"}}, r"n \log \hat{\theta}_{1,j}"),
    ],
)
def test_options_set_the_notation(options, expected):
    assert formula(n * sp.log(s.pj_hat), s.VOCABULARY, "latex", **options) == expected


def test_two_symbols_are_never_shown_alike():
    with pytest.raises(SymgenError, match="would both be shown as m"):
        formula(n * m, s.VOCABULARY, "latex", sample_size="m")
