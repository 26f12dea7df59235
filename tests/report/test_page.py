"""The HTML report, as Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import phobos

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not on PATH")

MARKUP = "</title></code><script>document.title = 1</script><img src=x onerror='document.title=2'>"
PROBE = """<script>
addEventListener("load", () => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const target = link => document.getElementById(link.hash.slice(1));
  const figures = target(document.querySelector("a.chip.conflict"));
  document.body.textContent = "FOUND" + JSON.stringify({
    title: document.title,
    foreign: all("script, img, iframe").length - 1,
    loaded: performance.getEntriesByType("resource").length,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    source: all(".line > code").map(code => code.textContent),
    hot: all(".line.hot .line-number").map(number => number.textContent),
    deadLinks: all("a").filter(link => !target(link)).length,
    maps: all("svg", figures).map(map => {
      const marks = all(".lane", map).map(mark => mark.getBoundingClientRect());
      return [marks.length, new Set(marks.map(mark => Math.round(mark.x))).size];
    }),
    lifetimes: all(".lifetime rect.tile").map(tile => tile.getBoundingClientRect().toJSON()),
  }) + "FOUND";
});
</script>"""


@pytest.fixture(scope="module")
def source(columns_source):
    return f"{columns_source}// {MARKUP}"


@pytest.fixture(scope="module", params=[1500, 500])
def page(request, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    text = phobos.explain(source, filename=MARKUP, count_registers=False).to_html()
    (folder / "page.html").write_text(text.replace("</body>", f"{PROBE}</body>"), encoding="utf-8")
    command = [
        BROWSER,
        *["--no-sandbox"] * (os.geteuid() == 0),
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder / 'profile'}",
        f"--window-size={request.param},900",
        "--dump-dom",
        (folder / "page.html").as_uri(),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    found = re.search(r"FOUND(\{.*\})FOUND", done.stdout)
    assert found, done.stderr
    return json.loads(html.unescape(found[1]))


def test_the_users_text_stays_text(page, source):
    assert page["title"] == f"{MARKUP}: phobos explain"
    assert page["source"] == source.split("\n")
    assert page["foreign"] == 0


def test_it_loads_nothing_and_fits_the_window(page):
    assert (page["loaded"], page["overflow"], page["deadLinks"]) == (0, 0, 0)


def test_a_conflict_is_marked_in_the_source_and_drawn_before_and_after(page):
    assert page["hot"] == ["7", "12"]
    assert page["maps"] == [[32, 1], [32, 32]]


def test_tiles_that_share_bytes_stand_side_by_side(page):
    t, u = page["lifetimes"]
    assert (t["top"], t["height"]) == (u["top"], u["height"])
    assert t["left"] < t["right"] <= u["left"]
