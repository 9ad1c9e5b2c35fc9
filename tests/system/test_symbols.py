"""Uploaded symbols name stripped builds, in what is stored and in what is to come."""

import shutil

import pytest
from harness import TARGETS, depth, names, until
from stripping import Build, alerts, crash, line_of, report, upload
from subject_rust import LINES, V0, program
from test_exceptions import MIXED, ask, counts, start_counted


@pytest.fixture
def fleet(lab):
    return lab.aggregator("--webhook", lab.webhook().url)


def essence(frames):
    return [[frame.get(key) for key in ("function", "file", "line", "offset", "inlined")] for frame in frames]


def test_samples_get_names_and_inlined_functions(lab, fleet):
    build = Build(lab)
    first = fleet.agent("--pid", lab.start(build.stripped).pid, "--release", "1")
    fleet.await_samples(100)
    first.stop()
    assert "ring_up" not in fleet.functions()
    top = fleet.query("symbols", "missing")["missing"][0]
    assert (top["build_id"], top["module"], top["crashes"]) == (build.id, "till", 0)
    assert 50 < top["samples"] <= top["total_samples"] <= fleet.coverage()["samples"]
    assert build.id in fleet.text("symbols", "missing")
    assert build.id not in fleet.text("symbols", "missing", "--release", "2")

    upload(fleet, build.debug)
    assert build.id not in fleet.text("symbols", "missing")
    assert fleet.functions()["ring_up"]["total_percent"] > 50
    assert names(fleet.stacks()[0]["frames"])[:3] == ["add_tax", "ring_up", "main"]
    assert fleet.stacks()[0]["frames"][1]["line"] == line_of("\tadd_tax();")
    assert fleet.coverage()["unnamed"] < top["samples"] / 2

    # The stacks of two builds meet.
    later = Build(lab, "till-next")
    upload(fleet, later.whole)
    fleet.agent("--pid", lab.start(later.stripped).pid, "--release", "2")
    fleet.await_function("add_tax", "--release", "2")
    assert len([stack for stack in fleet.stacks() if names(stack["frames"])[:3] == ["add_tax", "ring_up", "main"]
                and stack["complete"]]) == 1


@pytest.mark.parametrize("target", ["till", "till-32"])
def test_a_known_crash_keeps_its_history_and_alerts_once(lab, fleet, target):
    build = Build(lab, target)
    (before,) = crash(fleet, build.stripped)
    assert before["title"].startswith("segfault in till+0x")
    (call,) = until(lambda: lab.webhooks[0].calls, "the alert")
    for words in "may be a known crash in a new build", "fleetstack symbols upload", build.id:
        assert words in call["details"]["reason"]
    top = fleet.query("symbols", "missing")["missing"][0]
    assert (top["build_id"], top["crashes"]) == (build.id, 1)
    fleet.cli("note", before["id"], "Only on Mondays.", role="operator")
    fleet.cli("resolve", before["id"], role="operator")

    (outcome,) = upload(fleet, build.debug)
    assert (outcome["crashes_named"], outcome["crashes_merged"], outcome["lines"]) == (1, 0, True)
    after = fleet.query("crash", before["id"])
    assert (after["id"], after["title"], after["state"], after["first_seen"]) == (
        before["id"], "segfault in write_price", "resolved", before["first_seen"])
    assert [event["action"] for event in after["history"]] == ["noted", "resolved", "named"]
    frames = report(fleet, before["id"])
    assert names(frames)[:4] == ["write_price", "save_order", "check_out", "main"]
    assert [frame["line"] for frame in frames[:2]] == [line_of("price's fault"), line_of("price's call")]

    (again,) = crash(fleet, build.stripped)
    assert (again["id"], again["count"]) == (before["id"], 2)
    # A host that has the symbols itself says the same.
    (again,) = crash(fleet, build.copy("till"))
    assert essence(report(fleet, again["id"])[:4]) == essence(frames[:4])
    assert alerts(fleet) == ["crash.new"]


@pytest.mark.parametrize("named, options", [("till", ()), ("till", ("--strip-debug",)), ("till-jumping", ())],
                         ids=["dwarf", "only-symbols", "tail-call"])
def test_it_merges_with_the_same_crash_of_another_build(lab, fleet, named, options):
    build = Build(lab, "till-next" if named == "till" else named)
    (known,) = crash(fleet, Build(lab, named).copy("till"))
    assert "reason" not in until(lambda: lab.webhooks[0].calls, "the alert")[0]["details"]
    (stripped,) = [other for other in crash(fleet, build.stripped, release="2") if other["id"] != known["id"]]
    fleet.cli("mute", stripped["id"], role="operator")

    assert upload(fleet, build.copy("till", *options))[0]["crashes_merged"] == 1
    merged = fleet.query("crash", stripped["id"])
    assert (merged["id"], merged["title"], merged["count"], merged["state"]) == (
        known["id"], "segfault in write_price", 2, "muted")
    assert fleet.cli("unmute", stripped["id"], role="operator").returncode == 0
    (only,) = crash(fleet, build.stripped, release="2")
    assert (only["count"], alerts(fleet)) == (3, ["crash.new"] * 2)


@pytest.mark.parametrize("state", ["resolved", "regressed"])
def test_a_merge_knows_whether_the_fix_held(lab, fleet, state):
    build = Build(lab, "till-next")
    (known,) = crash(fleet, TARGETS / "till")
    if state == "resolved":
        crash(fleet, build.stripped, release="2")
    fleet.cli("resolve", known["id"], role="operator")
    if state == "regressed":
        crash(fleet, build.stripped, release="2")
    upload(fleet, build.debug)
    assert [other["state"] for other in fleet.crashes()] == [state]
    assert [other["state"] for other in crash(fleet, build.stripped, release="2")] == [state]
    assert alerts(fleet) == ["crash.new"] * 2
    gate = fleet.cli("crashes", "--new", "--check", "--release", "2")
    assert gate.returncode == (3 if state == "regressed" else 0)


def test_symbols_that_come_first_spare_the_alert(lab, fleet):
    build = Build(lab, "till-next")
    crash(fleet, TARGETS / "till")
    upload(fleet, build.debug)
    assert [known["count"] for known in crash(fleet, build.stripped, release="2")] == [2]
    assert len(crash(fleet, build.stripped, "stock", release="2")) == 2
    calls = until(lambda: lab.webhooks[0].calls[1:], "the alert of another bug")
    assert [call["data"]["title"] for call in calls] == ["segfault in write_stock"]
    assert calls[0]["details"]["frames"][0]["line"] and "reason" not in calls[0]["details"]


def test_two_bugs_in_one_stripped_function_part_without_an_alert(lab, fleet):
    build = Build(lab)
    crash(fleet, build.stripped)
    (both,) = crash(fleet, build.stripped, "stock")
    upload(fleet, build.copy("till", "--strip-debug"))
    assert [known["title"] for known in fleet.crashes()] == ["segfault in save_order"]
    upload(fleet, build.debug)
    crash(fleet, build.stripped, "stock")
    parted = {known["title"]: known for known in fleet.crashes()}
    assert (parted["segfault in write_price"]["id"], parted["segfault in write_stock"]["count"]) == (both["id"], 2)
    assert alerts(fleet) == ["crash.new"]


def test_a_panic_of_stripped_rust_blames_the_program_and_not_its_library(lab, fleet):
    build = Build(lab, program("bugs", V0, LINES))
    (known,) = crash(fleet, build.copy("till"), "index")
    assert len(crash(fleet, build.stripped, "index")) == 2
    upload(fleet, build.debug)
    assert [(other["title"], other["count"]) for other in fleet.crashes()] == [("panic in bugs::Cart::item", 2)]
    assert fleet.crashes()[0]["id"] == known["id"]


def test_an_overflow_stays_folded(lab, fleet):
    build = Build(lab)
    (known,) = crash(fleet, build.stripped, "overflow")
    before = depth(fleet.query("crash", known["id"])["latest"]["threads"][0]["frames"])
    upload(fleet, build.debug)
    named = fleet.query("crash", known["id"])
    frames = named["latest"]["threads"][0]["frames"]
    (run,) = [frame for frame in frames if "repeat" in frame]
    assert names(run["frames"]) == ["count_level", "descend"] and run["stack_bytes"]
    assert depth(frames) == pytest.approx(2 * before, abs=20)
    assert named["title"] == "stack-overflow in count_level, descend"


def test_names_outlast_new_rules_a_restart_and_their_own_removal(lab, fleet):
    build = Build(lab)
    (known,) = crash(fleet, build.stripped)
    upload(fleet, build.debug)
    fleet.process.stop()
    fleet.options += ("--skip-function", "write_*")
    fleet.start()
    assert [(other["id"], other["title"]) for other in fleet.crashes()] == [(known["id"], "segfault in save_order")]
    (fleet.data / "symbols" / build.id).unlink()
    assert [other["count"] for other in crash(fleet, build.stripped)] == [2]


def test_an_aggregator_that_died_while_taking_symbols_finishes_that(lab, fleet):
    build, other = Build(lab), lab.aggregator()
    upload(other, build.debug)
    (known,) = crash(fleet, build.stripped)
    fleet.kill()
    shutil.copy(other.data / "symbols" / build.id, fleet.data / "symbols" / f"{build.id}.new")
    (fleet.data / "symbols/1.tmp").write_text("half an upload")
    fleet.start()
    assert fleet.query("crash", known["id"])["title"] == "segfault in write_price"
    assert [path.name for path in (fleet.data / "symbols").iterdir()] == [build.id]


def test_a_digest_passes_the_doubt_on(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url, "--alert-burst", "0", "--digest-delay", "0")
    crash(fleet, Build(lab, "till-anonymous").stripped)
    assert "may be a known crash" in until(lambda: webhook.calls, "the digest")[0]["data"]["reason"]
    top = fleet.query("symbols", "missing")["missing"][0]
    assert (top.get("build_id"), top["module"], top["crashes"]) == (None, "till", 1)
    assert "--build-id" in fleet.text("symbols", "missing")


def test_exceptions_get_names_and_none_seems_new(lab):
    fleet = lab.aggregator("--webhook", lab.webhook().url, "--alert-new-exceptions", "--alert-burst", "100")
    build = Build(lab, "thrower")

    def throw():
        target, agent = start_counted(lab, fleet, build.stripped, "mixed")
        target.send_line()
        assert (target.finish(), agent.finish()) == (0, 0)
    throw()
    raised = alerts(fleet)
    upload(fleet, build.debug)
    assert counts(ask(fleet)) == MIXED
    throw()
    assert alerts(fleet) == raised
