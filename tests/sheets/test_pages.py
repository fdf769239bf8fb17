import subprocess
import sys

import pytest
import sympy as sp

from symgen import sheets
from symgen.record.steps import line
from symgen.runtime.errors import SymgenError
from symgen.sheets.writers.text_math import columns
from tests.sheets import samples as s


def test_latex_aligns_lines_and_boxes_the_result():
    source = sheets.latex(s.normal_sheet(), paper="letter")
    assert source.startswith(r"\documentclass[11pt,letterpaper]{article}")
    assert "a sum.\n\\begin{align*}\n  \\ell(\\mu, \\sigma) &= " in source
    assert r"&& \text{\small chain rule}" in source
    assert "\\boxed{\\begin{aligned}\n    \\hat{\\mu} &= " in source


def test_a_fragment_has_no_preamble():
    source = sheets.latex(s.normal_sheet(), fragment=True)
    assert r"\section{The model}" in source
    assert "{document}" not in source and r"\usepackage" not in source


def test_detail_filters_steps_and_their_headings():
    brief, normal, full = (sheets.text(s.normal_sheet(), detail=level) for level in ("brief", "normal", "full"))
    assert "The result" in brief and "The gradient" not in brief
    assert "The gradient" in normal and "An aside" not in normal
    assert "An aside" in full


def test_text_aligns_and_fits_the_terminal():
    shown = sheets.text(s.gallery())
    assert "    ∂ℓ/∂μ = (1/σ²) Σᵢ (xᵢ − μ)            chain rule\n    ∂ℓ/∂σ = −n/σ" in shown
    assert max(map(columns, shown.splitlines())) <= 100


def test_markdown_avoids_what_github_cannot_render():
    source = sheets.markdown(s.gallery())
    assert "\n\n$$\n\\begin{aligned}\n" in source
    assert "| Parameter | Estimate | 95% interval |" in source
    assert "(data:image/png;base64," in source
    assert not any(command in source for command in (r"\operatorname", r"\,", r"\{"))


def test_markdown_keeps_a_title_as_text():
    assert sheets.markdown(s.sheet(title="a_b *c* <d>")) == "# a\\_b \\*c\\* &lt;d&gt;\n"


def test_a_wide_numerator_becomes_a_bracket_over_several_lines():
    source = sheets.latex(s.sheet(s.step("Result", "So", line(s.mu_hat, "=", s.WIDE / (s.n + 1)))))
    assert r"\hat{\mu} &= \frac{1}{n + 1} \bigl[b_1 (x - \mu)^2" in source
    assert r"&\qquad + b_" in source and r"\bigr]" in source


def test_a_note_with_no_room_beside_its_line_points_up_at_it():
    long, short = line(s.f, "=", s.NORMAL_LOG + s.GAMMA_LOG, note="by the chain rule"), line(s.mu, "=", 0)
    text = sheets.text(s.sheet(s.step("", "", long, short, line(s.mu, "=", 1, note=("",)))))
    assert "↑ by the chain rule" in text and text.count("↑") == 1


def test_a_long_product_continues_with_a_times_sign():
    factors = sp.Mul(*(s.x - sp.Symbol(f"a_{t}") for t in range(20)))
    assert r"&\qquad \times (x - a_" in sheets.latex(s.sheet(s.step("", "", line(s.f, "=", factors))))


def test_a_template_may_extend_the_built_in_one(tmp_path):
    template = tmp_path / "course.tex.j2"
    template.write_text('{% extends "sheet.tex.j2" %}{% block heading %}STAT 101: {{ title }}{% endblock %}')
    source = sheets.latex(s.normal_sheet(), template=template, title="R&D")
    assert r"STAT 101: R\&D" in source and r"\section{The model}" in source


@pytest.mark.parametrize(("content", "message"), [(None, "cannot be read"), ("{{ tilte }}", "'tilte' is undefined")])
def test_a_bad_template_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "own.j2").write_text(content)
    with pytest.raises(SymgenError, match=message):
        sheets.latex(s.sheet(), template=tmp_path / "own.j2")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"titel": "A"}, "Did you mean title"),
        ({"paper": "a5"}, "'a4' or 'letter'"),
        ({"names": {"p": 3}}, "display names"),
        ({"sample_size": ""}, "a name such as 'N'"),
        ({"fragment": "yes"}, "True or False"),
    ],
)
def test_a_bad_option_is_refused_with_its_remedy(options, message):
    with pytest.raises(SymgenError, match=message):
        sheets.text(s.sheet(), **options)


def test_typst_and_matplotlib_load_only_when_used():
    code = "import sys, symgen.sheets; assert not {'typst', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
