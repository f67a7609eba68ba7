"""The HTML report, in Chromium."""

import re
import runpy
import shutil

import numpy as np
import pytest

import tilestitch as ts
from tilestitch.cli import main

webdriver = pytest.importorskip("selenium.webdriver")
wheel_input = pytest.importorskip("selenium.webdriver.common.actions.wheel_input")

FILE = '<b id="markup">&amp;.py'
LINE = "return (x @ x.T).sum(axis=0)  # </script><img id=markup src=x onerror=alert(1)> $data"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / FILE).write_text(f"def f(x):\n    x = x[::-1] * x\n    {LINE}\n")
    compiled = ts.jit(runpy.run_path(str(folder / FILE))["f"])
    with ts.options(threads=2), ts.trace(folder / "run.json"):
        for _ in range(3):
            compiled(np.ones((600, 600), np.float32))
    assert main(["report", str(folder / "run.json"), "--html"]) == 0
    return folder / "run.html"


@pytest.fixture(scope="module")
def chromium():
    if not (driver := shutil.which("chromedriver")) or not (binary := shutil.which("chromium")):
        pytest.skip("it needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    flags = "headless no-sandbox disable-gpu disable-dev-shm-usage window-size=1300,1100"
    for flag in [*flags.split(), "host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def browser(chromium, page):
    chromium.get(page.as_uri())
    yield chromium
    assert chromium.get_log("browser") == []


def find(browser, selector):
    return browser.find_element("css selector", selector)


def picture(browser, canvas):
    return browser.execute_script(f"return {canvas}.canvas.toDataURL()")


def test_the_users_text_stays_text_and_nothing_is_fetched(browser):
    assert browser.find_elements("css selector", "#markup, img") == []
    text = find(browser, "#tables").text
    assert f"{FILE}:3" in text
    assert " ".join(LINE.split()) in text
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_the_timeline_zooms_pans_and_fits(browser):
    def view():
        return browser.execute_script("return [timeline.start, timeline.span]")

    canvas, whole, before = find(browser, "#timeline"), view(), picture(browser, "timeline")
    origin = wheel_input.ScrollOrigin.from_element(canvas)
    webdriver.ActionChains(browser).scroll_from_origin(origin, 0, -600).perform()
    start, span = view()
    assert span < whole[1] / 2
    assert picture(browser, "timeline") != before
    webdriver.ActionChains(browser).drag_and_drop_by_offset(canvas, -100, 0).perform()
    assert view()[0] > start
    find(browser, "#timeline-buttons [title='Show all']").click()
    assert view() == whole


def test_clicking_a_task_shows_what_it_waited_for(browser):
    x, y = browser.execute_script("""
        const { call, graph } = state;
        const task = graph.grid.findIndex((_, task) => gridOf(task) && graph.into[task].length);
        timeline.show(call.begin[task] - call.time[task], 3 * call.time[task]);
        const middle = call.begin[task] + call.time[task] / 2;
        const x = GUTTER + (middle - timeline.start) * timeline.scale;
        const y = timeline.laneTop(call.worker[task]) + 9;
        return [x - timeline.width / 2, y - timeline.height / 2];
    """)
    before = picture(browser, "graphView")
    actions = webdriver.ActionChains(browser)
    actions.move_to_element_with_offset(find(browser, "#timeline"), round(x), round(y)).perform()
    assert FILE in find(browser, "#tooltip").text
    actions.click().perform()
    assert "Waited for" in find(browser, "#details").text
    assert re.search(r"read-after-write\s.+\[\d+:\d+", find(browser, "#details").text)
    assert picture(browser, "graphView") != before


def test_the_graph_shows_kernels_or_tasks_of_any_call(browser):
    kernels = browser.execute_script("return graphView.nodes.length")
    find(browser, "#level option[value=tasks]").click()
    assert browser.execute_script("return graphView.nodes.length") > kernels > 1
    assert browser.execute_script("return [state.call.number, state.call.replayed]") == [3, True]
    find(browser, "#call option").click()
    assert browser.execute_script("return [state.call.number, state.call.replayed]") == [1, False]
    before = picture(browser, "timeline")
    find(browser, "#critical").click()
    assert picture(browser, "timeline") != before
