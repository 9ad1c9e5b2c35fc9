"""Single deaths: following them, listing and picking them, and pasting one into a ticket."""

import json
import re
import select
import shutil
import signal
from xml.etree import ElementTree

from harness import BIN, PATIENCE, TARGETS, require, until

CRASHER = TARGETS / "crasher"


def crash(fleet, *mode, host="web-1", service="shop", program=CRASHER):
    state = fleet.lab.new_path("state")
    fleet.watch(program, *mode, options=("--host-name", host, "--service", service, "--release", "v1"), state=state)
    assert fleet.drain(state).returncode == 0


def follow(fleet, *arguments):
    follower = fleet.lab.start(BIN / "fleetstack", "crashes", "--follow", "--server", fleet.url,
                               "--token-file", fleet.data / "reader.token", *arguments)
    until(lambda: "Waiting for crashes" in follower.log(), "the follower to start")
    return follower


def next_line(follower):
    assert select.select([follower.stdout], [], [], PATIENCE)[0], follower.log()
    return follower.read_line()


def test_follow_prints_each_later_death_once_also_across_a_restart(fleet):
    crash(fleet, "restock")
    follower, gate = follow(fleet, "--json", "--service", "shop"), follow(fleet, "--check", "--host", "web-3")
    crash(fleet, "restock", service="other")
    crash(fleet, "restock", host="web-2")
    line = json.loads(next_line(follower))
    assert [line[key] for key in ("title", "host", "release", "deaths", "first", "count")] == [
        "segfault in write_stock", "web-2", "v1", 1, False, 3]

    fleet.kill()
    until(lambda: "does not answer" in follower.log(), "the follower to notice")
    fleet.start()
    crash(fleet, "children", 1, host="web-3")
    line = json.loads(next_line(follower))
    assert (line["title"], line["first"]) == ("segfault in write_price", True)
    assert gate.finish() == 3
    assert re.fullmatch(rf"\S+ \S+ \S+  {line['id']}  first +1 death  segfault in write_price \(shop v1 on web-3\)\n",
                        gate.stdout.read())
    follower.send_signal(signal.SIGINT)
    assert (follower.finish(), follower.stdout.read()) == (0, "") and "is back" in follower.log()

    past = fleet.cli("crashes", "--follow", "--since", "1h", "--check")
    assert (past.returncode, len(past.stdout.splitlines())) == (3, 4)
    unread = follow(fleet)
    unread.stdout.close()
    assert unread.finish() == 0
    assert fleet.cli("crashes", "--follow", "--until", "1h").returncode == 2


def test_occurrences_are_listed_and_picked_by_number(fleet):
    crash(fleet, "children", 1, host="web-1")
    crash(fleet, "children", 40, host="web-2")
    (signature,) = fleet.await_crashes(41)
    name = signature["id"][:6]
    listed = fleet.query("crash", name, "--list", "--limit", "0")["occurrences"]
    assert [death["number"] for death in listed] == list(range(41, 0, -1))
    assert [death["number"] for death in fleet.query("crash", name, "--list", "--host", "web-1")["occurrences"]] == [1]
    assert "20 of 41 occurrences" in fleet.text("crash", name, "--list")

    usual = fleet.query("crash", name)
    assert usual["latest"]["pid"] == listed[41 - usual["occurrence"]]["pid"] and len(usual["occurrences"]) == 5
    assert "--occurrence N" in fleet.text("crash", name)
    first = fleet.query("crash", name, "--occurrence", "1")
    assert (first["occurrence"], first["latest"]["host"], first["latest"]["pid"]) == (1, "web-1", listed[-1]["pid"])
    assert first["hot_before_scope"]["host"] == "web-1"

    counted = next(death["number"] for death in listed if death["report"] == "none")
    for arguments, status, words in [(["--occurrence", counted], 1, "was only counted"),
                                     (["--occurrence", 42], 1, "its last is 41"), (["--occurrence", 0], 2, "1"),
                                     (["--list", "--markdown"], 2, "--list"), (["--json", "--markdown"], 2, "one")]:
        result = fleet.cli("crash", name, *arguments)
        assert (result.returncode, result.stdout) == (status, "") and words in result.stderr


def test_markdown_has_the_fleets_text_only_as_code(lab, fleet):
    require(shutil.which("cmark"), "needs cmark; run tests/run")
    service, program = "`<b>x</b>` [a](b) @all", "a\n```\n<h1>\x1b[2J"
    crash(fleet, "restock", service=service, host="*web*_1_", program=lab.copy("crasher", program))
    signature = fleet.only_crash()
    text = fleet.text("crash", signature["id"], "--markdown")
    html = ElementTree.fromstring(f"<div>{lab.run('cmark', '--unsafe', input=text).stdout}</div>")
    assert {node.tag for node in html.iter()} == {"div", "h2", "h3", "ul", "li", "strong", "code", "pre", "p"}
    spans = [node.text for node in html.iter("code")]
    assert spans[0] == "segfault in write_stock" and service in spans and "*web*_1_" in spans
    assert spans[-1] == f"fleetstack crash {signature['id']} --occurrence 1"
    (block,) = (node.text for node in html.findall("pre/code"))
    assert "a\\x0a```\\x0a<h1>\\x1b[2J" in block and re.search(r"#0 +write_stock", block) and "Registers" not in block
