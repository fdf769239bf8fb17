"""Sheets as web pages, in a real browser, and as slides."""

import re
import subprocess

import pytest

import symgen as sg
from symgen import sheets
from tests.sheets.test_saving import AWKWARD, awkward_sheet, needs_pdflatex

CUT_OFF = """
const wide = [...document.querySelectorAll('.display')].filter(own => own.scrollWidth > own.clientWidth + 1);
const page = document.documentElement;
return [...wide.map(own => own.textContent), ...(page.scrollWidth > page.clientWidth ? ['the page'] : [])];
"""


def show(browser, path, width):
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(path.as_uri())
    browser.execute_async_script("document.fonts.ready.then(arguments[0])")


@pytest.fixture
def own_screen(browser):
    yield
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.mark.parametrize("width", [390, 1280])
def test_no_formula_is_cut_off(browser, own_screen, derived, tmp_path, width):
    show(browser, derived("gamma").save(tmp_path / "gamma.html", data=[1, 2, 4], detail="full"), width)
    assert browser.find_elements("css selector", ".boxed math") and browser.execute_script(CUT_OFF) == []


def test_a_page_keeps_text_as_text_and_loads_nothing(browser, tmp_path):
    browser.get((path := sheets.save(awkward_sheet(), tmp_path / "awkward.html")).as_uri())
    assert browser.find_element("tag name", "h1").text == AWKWARD and not browser.find_elements("tag name", "f")
    assert not re.search(r"(src|href)=\"(?!data:)|url\((?!data:)", path.read_text(encoding="utf-8"))


@needs_pdflatex
def test_beamer_has_no_overfull_line(derived, tmp_path):
    derived("gamma").save(tmp_path / "gamma.tex", slides=True, data=[1, 2, 4])
    subprocess.run(["pdflatex", "-halt-on-error", "gamma.tex"], cwd=tmp_path, capture_output=True, check=True)
    assert "Overfull" not in (tmp_path / "gamma.log").read_text(errors="replace")


def test_slides_are_sixteen_by_nine(derived, tmp_path):
    pdf = derived("gamma").save(tmp_path / "gamma.pdf", slides=True).read_bytes()
    width, height = map(float, re.search(rb"/MediaBox ?\[0 0 ([\d.]+) ([\d.]+)", pdf).groups())
    assert width / height == pytest.approx(16 / 9, rel=1e-3)
    with pytest.raises(sg.SymgenError, match="Slides are"):
        derived("gamma").save(tmp_path / "gamma.md", slides=True)
