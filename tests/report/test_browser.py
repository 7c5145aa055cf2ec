"""The page in Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.report.support import HOSTILE, Page, hostile_run, trained
from tests.support import ROOT

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["background-networking", "component-update", "sync", "quic"]
DEEP = f"""
data: {{train: {ROOT / "data/digits.csv"}, target: -1, shape: [8, 8, 1], validation: 0.02}}
blocks: {{a_block_with_a_long_name: [residual: [conv2d: {{filters: 1, padding: same}}, relu]]}}
model: [{{a_block_with_a_long_name: {{}}, repeat: 9}}, flatten, head]
train: {{steps: 1}}
"""
# Finds cards whose content overflows. Tables that scroll do not count.
OVERFLOWING_CARDS = """() => [...document.querySelectorAll('.card')]
    .filter(card => card.scrollWidth > card.clientWidth).map(card => card.innerText)"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    flags = ["--no-first-run", *(f"--disable-{name}" for name in OFFLINE)]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


def open_page(browser, *runs):
    """Open the report, and check what must hold for every page."""
    Page(*runs)
    tab, address, events = browser.new_page(), Path("report.html").resolve().as_uri(), []
    for event in ("console", "pageerror", "dialog"):
        tab.on(event, lambda what: events.append(what))
    tab.on("request", lambda request: events.append(request.url))
    tab.goto(address)
    backgrounds = set()
    for width, scheme in ((1400, "light"), (360, "dark")):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        assert tab.evaluate(OVERFLOWING_CARDS) == []
        backgrounds.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert events == [address] and len(backgrounds) == 2
    return tab


def test_hostile_labels_show_as_written_and_do_nothing(browser):
    hostile_run(name := "<i>run & 'co'" + "o" * 60)
    hostile_run("other", "--set", "seed=1")
    for runs in ([name], [name, "other"]):
        tab = open_page(browser, *runs)
        for place in (".matrix thead", ".matrix tbody", "#importance .bars", ".cells thead"):
            assert set(HOSTILE) <= set(tab.locator(f"{place} bdi").all_inner_texts())
        assert tab.locator("script, img, bdi *").count() == 0
        assert name in tab.inner_text("header") and tab.title().endswith("netcli report")


def test_images_load_and_a_deep_model_fits(browser):
    trained(DEEP)
    tab = open_page(browser, "run")
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [8] * 12
    dots, lines = (
        tab.locator(f".wiring {part}").evaluate_all(
            "all => all.map(x => x.getBoundingClientRect()).map(box => box.y + box.height / 2)"
        )
        for part in ("circle", "li")
    )
    assert len(dots) == 31 and dots == pytest.approx(lines, abs=1)
