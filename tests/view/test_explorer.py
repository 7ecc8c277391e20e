"""The explorer page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import nested
import scales
from nested.blankets.roles import ROLES

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser, tmp_path):
    page, faults = browser.new_page(), []
    page.set_default_timeout(15_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request))

    def open_page(model, run=None):
        page.goto(nested.explore(model, tmp_path / "page.html", run).file.as_uri())
        page.wait_for_selector(".node")
        return page

    yield open_page
    page.close()
    assert not faults


def roles_shown(page):
    return dict(
        page.eval_on_selector_all(".node", "all => all.map(n => [n.dataset.path, n.dataset.role])")
    )


def box(page, path):
    return page.locator(".node").nth(list(roles_shown(page)).index(path))


def assert_roles_are_derived(page, model, path, scale):
    box(page, path).focus()
    roles, shown = nested.partition(model, path, scale), roles_shown(page)
    assert shown == {node: next(r for r in ROLES if node in getattr(roles, r)) for node in shown}


def test_from_brain_to_neuron_and_back(opened):
    model = scales.brain()
    page = opened(model, nested.simulate(model, 20, every=1, seed=0))
    for path, scale in {
        "visual": "network",
        "visual.cols[3]": "column",
        "visual.cols[3].ii": "population",
        "visual.cols[3].ii.cells[5]": "neuron",
        "visual.cols[3].ii.cells[5].w": "state",
    }.items():
        assert_roles_are_derived(page, model, path, scale)
        assert (page.inner_text("h2"), page.locator(".trace").count() > 0) == (path, True)
        box(page, path).click()
    assert page.locator(".equation").count() == 3
    assert page.locator("#trail button").all_inner_texts() == [
        "brain",
        "visual",
        "cols[3]",
        "ii",
        "cells[5]",
    ]
    page.click("#trail button")
    assert len(roles_shown(page)) == 5


def test_keyboard_and_search(opened):
    page = opened(scales.hierarchy(20))
    for key in ("ArrowRight", "ArrowRight", "Enter", "ArrowRight"):
        page.keyboard.press(key)
    assert page.inner_text("h2") == "cols[1].ss"
    page.keyboard.press("Escape")
    assert page.inner_text("h2") == "cols[1]"
    page.keyboard.type("/[17].dp\n")
    assert roles_shown(page)["cols[17].dp"] == "internal"


def test_following_a_violation(opened):
    stray = nested.Link("cols[2].ss.rate", "cols[0].forward", name="stray")
    page = opened(
        nested.compose(
            {
                "net": nested.compose({"cols": scales.column().repeat(3)}, [stray]),
                "far": scales.column(),
            }
        )
    )
    assert page.locator(".faulty").count() == 1
    page.click("#faults button")
    assert (page.inner_text("h2"), page.locator(".forbidden").count()) == ("net.cols[2]", 1)


def test_labels_stay_text_in_the_page_and_in_a_notebook(opened):
    label = "</script><b>x</b>$data"
    cell = nested.unit("dx/dt = I", inputs=["I"], scale=label, blanket={"sensory": ["I"]})
    model = nested.compose({"c": cell.repeat([label, "&lt;"])}, [nested.Link("c[0].x", "c[1].I")])
    page = opened(model)
    assert all(label in page.inner_text(where) for where in ("#stage", "#faults"))
    page.set_content("".join(shown._repr_html_() for shown in (model, nested.check(model))))
    assert (page.inner_text("body").count(label) >= 3, page.locator("b:text-is('x')").count()) == (
        True,
        0,
    )
    page.goto("about:blank")
    page.set_content(nested.explore(model)._repr_html_())
    assert label in page.frame_locator("iframe").locator(".node").first.inner_text()


def test_the_998_column_network(opened, tvb_folder, tmp_path):
    model = scales.network(tvb_folder / "connectivity_998.zip")
    page = opened(model, nested.simulate(model, 200, every=1, seed=0))
    assert (tmp_path / "page.html").stat().st_size < 5e6
    assert_roles_are_derived(page, model, "regions[rPCAL]", "region")
    box(page, "regions[rPCAL]").click()
    assert_roles_are_derived(page, model, "regions[rPCAL].cols[2]", "column")


def test_traces_keep_their_peaks(opened):
    run = nested.simulate(scales.hodgkin_huxley(), 2000, inputs={"I": 10}, record="v")
    high, low = map(float, opened(run.model, run).locator(".trace text").all_text_contents()[1:3])
    assert (high, low) == pytest.approx((run["v"].max(), run["v"].min()), abs=0.2)
