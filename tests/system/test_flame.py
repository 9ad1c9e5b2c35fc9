"""Flame graphs, as a person uses them in a browser."""

import json
from xml.etree import ElementTree

import pytest
from browser import Browser
from harness import open_lab, until
from made_profiles import deliver, many_stacks

SVG = "{http://www.w3.org/2000/svg}"
SCRIPT = "</script><script>alert(1)</script>"
NASTY = [SCRIPT, "<!--<script>", "<img src=x onerror=alert(2)>", "\"'&amp;\\u0041]]>", "a\x1b[2J\nb\u202e\uffff"]
PRICE, RENDER = ("price", "python"), ("render", "python")
SHOP = {("main", "serve", PRICE, "hash"): 400, ("main", "serve", PRICE): 100, ("main", "serve", RENDER, "hash"): 200,
        ("main", "collect"): 200, (None, "lost"): 100}
MATCH = [0xf6, 0x5c, 0xf6]


@pytest.fixture(scope="module")
def shop():
    with open_lab() as lab:
        fleet = lab.aggregator()
        deliver(fleet, SHOP)
        deliver(fleet, {("main", name): 10 for name in NASTY}, service="<i>odd&")
        yield fleet


@pytest.fixture(scope="module")
def browser():
    with open_lab() as lab:
        browser = Browser(lab)
        yield browser
        browser.close()


def draw(fleet, *arguments, ending="html"):
    path = fleet.lab.new_path("graph").with_suffix(f".{ending}")
    assert fleet.query("flame", "-o", path, *arguments)["bytes"] == path.stat().st_size
    return path


def labels(browser):
    return browser.find("#labels div")


def box(browser, name):
    return next(label for label in labels(browser) if label["text"] == name)


def rows(browser):
    """The names in each row, with their share of the width in percent."""
    found, width = {}, browser.find("#rows")[0]["width"]
    for label in labels(browser):
        found.setdefault(label["y"], []).append((label["text"], round(100 * (label["width"] + 1) / width)))
    return [found[top] for top in sorted(found)]


def colour(browser, name):
    place, canvas = box(browser, name), browser.find("#boxes")[0]
    return browser.evaluate(f"""Array.from(document.getElementById('boxes').getContext('2d')
        .getImageData({place["x"] - canvas["x"] + 5}, {place["y"] - canvas["y"] + 5}, 1, 1).data.slice(0, 3))""")


def boxes_of(path):
    """The title of each box of a picture, with its rectangle."""
    return [(group.find(f"{SVG}title").text, group.find(f"{SVG}rect").attrib)
            for group in ElementTree.parse(path).iter(f"{SVG}g")]


def test_a_page_loads_nothing_and_zooms_on_a_click(shop, browser):
    page = draw(shop, "--service", "shop")
    browser.open(page)
    whole = [[("all", 100)], [("[cut short]", 10), ("main", 90)], [("lost", 10), ("collect", 20), ("serve", 70)],
             [("price", 50), ("render", 20)], [("hash", 40), ("hash", 20)]]
    assert rows(browser) == whole
    assert "1 host, 1,000 samples, 10.0 s of CPU" in browser.text("header")

    browser.click(box(browser, "price"))
    assert rows(browser) == [[("all", 100)], [("main", 100)], [("serve", 100)], [("price", 100)], [("hash", 80)]]
    assert browser.text("#name") == "price"
    assert browser.text("#figures").startswith("50.0% of CPU, 5.00 s, 500 samples  ·  self 10.0%  ·  python")
    browser.click(box(browser, "serve"))
    assert rows(browser)[3] == [("price", 71), ("render", 29)]
    browser.click(browser.find("#reset")[0])
    assert rows(browser) == whole
    assert (browser.requests(), browser.complaints()) == ([page.as_uri()], [])


def test_runtimes_have_their_colours_and_a_search_counts_a_stack_once(shop, browser):
    browser.open(draw(shop, "--service", "shop"))
    assert [item["text"] for item in browser.find("#legend li")] == ["native", "python"]
    (red, _, blue), (python_red, _, python_blue) = colour(browser, "serve"), colour(browser, "price")
    assert red > blue and python_red < python_blue

    browser.press(*"/price|hash")
    assert browser.text("#matched").startswith("2 functions: 70.0% of CPU")
    assert [colour(browser, name) == MATCH for name in ("price", "hash", "render")] == [True, True, False]
    browser.press("Escape", *"/[cut")
    assert browser.text("#matched").startswith("1 function: 10.0% of CPU")
    browser.press("x")
    assert browser.text("#matched") == "No function matches" and colour(browser, "price") != MATCH
    assert not browser.complaints()


def test_the_inverted_view_starts_from_self_time(shop, browser):
    browser.open(draw(shop, "--service", "shop"))
    browser.click(browser.find("#invert")[0])
    inverted = rows(browser)
    assert inverted[1] == [("collect", 20), ("hash", 60), ("lost", 10), ("price", 10)]
    browser.click(box(browser, "hash"))
    assert rows(browser)[2] == [("price", 67), ("render", 33)]
    browser.open(draw(shop, "--service", "shop", "--inverted"))
    assert rows(browser) == inverted


def test_names_stay_text_in_the_page_and_in_the_picture(shop, browser):
    page, picture = (draw(shop, "--service", "<i>odd&", ending=ending) for ending in ("html", "svg"))
    browser.open(page)
    shown = []
    for label in labels(browser)[2:]:
        browser.hover(label)
        shown.append(browser.text("#name"))
    assert sorted(shown) == sorted([*NASTY[:-1], "a\\x1b[2J\\x0ab\\u202e\uffff"])
    browser.press("/", *SCRIPT)
    assert browser.text("#matched").startswith("1 function: 20.0%")
    assert browser.text("h1") == "CPU of <i>odd&" and len(browser.find("script, img, h1 i")) == 2
    assert (browser.requests(), browser.complaints()) == ([page.as_uri()], [])

    assert f"{SCRIPT}: 20.0% of CPU, 0.10 s, 10 samples, in shop" in dict(boxes_of(picture))
    browser.open(picture)
    assert len(browser.find("g")) == 7 and not browser.find("script, parsererror")
    assert (browser.requests(), browser.complaints()) == ([picture.as_uri()], [])


def test_a_picture_has_the_boxes_of_the_page(shop):
    def widths(*arguments):
        found = boxes_of(draw(shop, "--service", "shop", *arguments, ending="svg"))
        top = min(int(rect["y"]) for _, rect in found)
        return sorted(((int(rect["y"]) - top) // 18, title.split(",")[0], round(float(rect["width"]) / 11.8))
                      for title, rect in found)
    assert widths()[-4:] == [(3, "price: 50.0% of CPU", 50), (3, "render: 20.0% of CPU", 20),
                             (4, "hash: 20.0% of CPU", 20), (4, "hash: 40.0% of CPU", 40)]
    assert (1, "hash: 60.0% of CPU", 60) in widths("--inverted")
    assert widths("--focus", "render")[0] == (0, "all: 20.0% of CPU", 100)
    assert widths("--limit", "1")[1:3] == [(1, "[other stacks]: 60.0% of CPU", 60), (1, "main: 40.0% of CPU", 40)]


def test_a_differential_graph_colours_by_share_and_can_show_what_is_gone(lab, fleet, browser):
    before = {"parse": 1000, "render": 5000, "log": 2000, "cache": 2000}
    after = {"parse": 15000, "render": 9000, "log": 6030}  # on a fleet three times the size
    for release, counts in (("v1", before), ("v2", after)):
        deliver(fleet, {("main", name): count for name, count in counts.items()}, release=release)
    browser.open(draw(fleet, "--diff"))
    assert [line["text"].split(";")[:2] for line in browser.find("header p")] == [
        ["Base: shop", " release v1"], ["New: shop", " release v2"]]
    assert rows(browser)[2] == [("log", 20), ("parse", 50), ("render", 30)]
    colours = {name: colour(browser, name) for name in after}
    assert [(red > blue) - (red < blue) for red, _, blue in colours.values()] == [1, -1, 0]
    browser.hover(box(browser, "parse"))
    assert browser.text("#figures").startswith("10.0% → 50.0% of CPU (+40.0 points)")
    browser.hover(box(browser, "log"))
    assert "within noise" in browser.text("#figures")
    browser.click(browser.find("#base")[0])
    assert rows(browser)[2] == [("cache", 20), ("log", 20), ("parse", 10), ("render", 50)]
    assert not browser.complaints()

    picture = draw(fleet, "--base", "release=v1", "--new", "release=v2", ending="svg")
    fills = {title.split(":")[0]: list(bytes.fromhex(rect["fill"][1:])) for title, rect in boxes_of(picture)}
    assert all(fills[name] == pytest.approx(colours[name], abs=1) for name in after)


def test_deep_stacks_open_where_they_part_and_scroll(lab, fleet, browser):
    levels = tuple(f"level{number}" for number in range(8000))
    deliver(fleet, {levels: 1, (*levels[:200], "other"): 1})
    browser.open(draw(fleet))
    fork = box(browser, "other")

    def scroll():
        browser.mouse("mouseWheel", fork, deltaX=0, deltaY=200000)
        return "level7999" in browser.text("#labels")
    until(scroll, "the last row")
    assert len(labels(browser)) < 50 and not browser.complaints()


def test_a_hundred_thousand_stacks_are_all_there_down_to_the_thinnest(lab, fleet, browser):
    stacks = many_stacks(100000, depth=8)
    deliver(fleet, stacks)
    page = lab.new_path("graph").with_suffix(".html")
    assert fleet.query("flame", "-o", page)["stacks"] == len(stacks) == 100000
    browser.open(page)
    browser.hover(box(browser, "all"))
    assert f"{sum(stacks.values()):,} samples" in browser.text("#figures")
    browser.press("i")
    browser.click(next(label for label in labels(browser) if label["text"].endswith(" thin")))
    bundle = labels(browser)[1]
    browser.click({**bundle, "y": bundle["y"] + 18})
    assert rows(browser)[1][0][0].startswith("shop::part") and not browser.complaints()


def test_the_file_and_its_format_are_as_asked(shop):
    assert shop.text("flame").startswith("Wrote flame.html: 10 stacks, ")
    assert (shop.lab.dir / "flame.html").stat().st_mode & 0o777 == 0o644
    assert json.loads(shop.text("flame", "--format", "svg", "--json"))["file"] == "flame.svg"
    assert shop.text("flame", "-o", "-").startswith("<!DOCTYPE html>")
    for arguments, status, words in [(["-o", "a.png"], 2, ".html or .svg"), (["-o", "-", "--json"], 2, "-o FILE"),
                                     (["-o", "no/a.svg"], 1, "create no/a.svg: No such file"),
                                     (["-o", "/dev/full", "--format", "svg"], 1, "No space left"),
                                     (["-o", "a.svg", "--service", "shpo"], 1, "nothing to write"),
                                     (["-o", "a.svg", "--diff"], 1, "nothing to compare")]:
        result = shop.cli("flame", *arguments)
        assert (result.returncode, result.stdout) == (status, "") and words in result.stderr
    assert not list(shop.lab.dir.glob("a.*"))
