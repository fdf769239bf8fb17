"""The practice server, on loopback, as a browser and a student use it."""

import asyncio
import os
import re
import socket
import time
from http.client import HTTPConnection

import pytest
from click.testing import CliRunner
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from benchmarks.serving import send, serving
from symgen.cli import main
from symgen.cli.options import Request
from symgen.cli.serving import _site
from symgen.web.limits import Admission, Limits, Refusal
from symgen.web.workers import Workers

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def port():
    with serving("exponential") as port:
        yield port


class Page:
    """Its last exercise, the estimate of a rate."""

    def __init__(self, browser, port):
        self.browser, self.address = browser, f"http://127.0.0.1:{port}/"
        browser.get(self.address)
        browser.execute_script("localStorage.clear()")
        browser.refresh()

    def all(self, selector):
        return self.browser.find_elements("css selector", f".exercise:last-of-type {selector}")

    def wait_for(self, selector):
        return WebDriverWait(self.browser, 60, 0.05).until(lambda _: self.all(selector))[0]

    def answer(self, *keys):
        self.wait_for("textarea").send_keys(*keys, Keys.ENTER)
        return self.wait_for(".verdict")


@pytest.fixture
def page(browser, port):
    return Page(browser, port)


def test_a_right_answer_is_typeset_and_remembered(page):
    assert page.answer(r"n/\sum_i x_i").text.startswith("Correct")
    assert "∑" in page.wait_for(".reading mfrac").get_attribute("textContent")
    loaded = page.browser.execute_script("return performance.getEntriesByType('resource').map(own => own.name)")
    assert loaded and all(name.startswith(page.address) for name in loaded)
    page.browser.refresh()
    assert page.browser.find_element("id", "progress").text.startswith("1 of")


def test_a_wrong_answer_has_its_mistake_and_no_result(page):
    verdict = page.answer("xbar")
    assert verdict.get_attribute("data-mistake") == "reciprocal"
    assert "upside down" in verdict.text and "right" not in verdict.text


def test_an_unreadable_answer_shows_the_place(page):
    assert page.answer("1/xbar ?? 2").text.startswith("Not understood")
    assert page.wait_for("mark").text == "?"


def test_a_working_shows_its_first_wrong_line(page):
    page.all(".modes span")[1].click()
    lines = ("dl/dlambda = n/lambda - sum(x_i) = 0", "1/lambda = sum(x_i)", "lambda_hat = 1/sum(x_i)")
    assert "first wrong line is line 2" in page.answer("\n".join(lines), Keys.CONTROL).text
    assert [own.get_attribute("class") for own in page.all(".working li")] == ["correct", "wrong first", "follows"]


def test_hints_come_one_at_a_time_and_end_in_the_result(page):
    count = int(page.browser.find_element("css selector", ".exercise:last-of-type").get_attribute("data-hints"))
    assert count > 2
    for shown in range(1, count + 1):
        page.wait_for("[name=hint]").send_keys(Keys.SPACE)
        hint = page.wait_for(f".hints li:nth-child({shown}):last-child")
        assert ("The result is" in hint.text) == (shown == count)


def test_markup_stays_text(page):
    typed = '<img src=x onerror="document.title=1"><h1>big</h1>'
    assert typed in page.answer(typed).text
    assert page.all(".feedback :is(img, h1)") == []


def test_a_phone_needs_no_sideways_scrolling(page):
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    page.answer(" + ".join(["xbar^2"] * 20))
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 360


def status_of(port, path, body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("POST" if body else "GET", path, body, {k.replace("_", "-"): v for k, v in headers.items()})
    status = connection.getresponse().status
    connection.close()
    return status


def test_only_its_own_pages_and_exercises_are_served(port):
    assert [status_of(port, path) for path in ("/sheet.html", "/README.md", "/../README.md")] == [200, 404, 404]
    assert status_of(port, "/", Host="elsewhere.example") == 400
    assert status_of(port, "/check", "{", Content_Type="application/json") == 400
    assert status_of(port, "/check", "{}", Content_Type="text/plain") == 415
    assert send(port, "hessian", "1", "Ann")[0] == 404


def test_an_answer_is_bounded_and_never_run(port, tmp_path):
    assert send(port, "estimate:lambda", "x" * 4001, "Ann")[0] == 413
    assert send(port, "estimate:lambda", f"open('{tmp_path}/ran', 'w')", "Ann")[1]["status"] == "unreadable"
    assert not (tmp_path / "ran").exists()


def test_a_counterexample_waits_until_the_result_is_shown(port):
    before, after = (send(port, "estimate:lambda", "2/xbar", "Bo", revealed=flag)[1]["html"] for flag in (False, True))
    assert "the right one is" in after and "the right one is" not in before


def test_a_rate_limit_holds_one_student_alone():
    admission = Admission(Limits(student_rate=2))
    for name in ("Ann", "Ann", "Bo"):
        with admission.of("hall", name):
            pass
    with pytest.raises(Refusal, match=r"Wait \d+ seconds"), admission.of("hall", "Ann"):
        pass


def sleeper():
    return time.sleep


@pytest.mark.skipif(not os.path.exists("/proc"), reason="a spawned worker cannot import this module")
def test_a_slow_answer_is_stopped_and_holds_up_no_other():
    async def run():
        workers = Workers(sleeper, Limits(seconds=3))
        await workers.start()
        try:
            slow = asyncio.create_task(workers.do(600))
            await asyncio.sleep(0)
            await workers.do(0)
            assert not slow.done()
            with pytest.raises(Refusal, match="over 3 seconds"):
                await slow
            await workers.do(0)
        finally:
            workers.stop()

    asyncio.run(run())


def test_a_course_has_contents_and_no_broken_link(tmp_path):
    (tmp_path / "1_counts.py").write_text("from symgen.catalog import poisson")
    (tmp_path / "2_coins.py").write_text("import symgen as sg\ncoins = sg.posterior(sg.catalog.bernoulli)")
    (tmp_path / "3_broken.py").write_text("1/0")
    files = _site(Request(str(tmp_path))).files
    links = {link for own in files.values() for link in re.findall(rb'href="([^"#]+\.html)', own.content)}
    assert {link.decode() for link in links} == {name for name in files if name.endswith(".html")}
    assert len(links) == 5


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(main, ["serve", "poisson", "--port", str(taken.getsockname()[1])])
    assert "Choose another --port" in result.stderr
