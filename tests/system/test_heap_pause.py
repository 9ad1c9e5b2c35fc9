"""What `fleetstack heap` does to a process, whatever its runtime; and the command around that."""

import contextlib
import json
import os
import re
import signal

import pytest
from clerks import CLI, Operator, assert_refused, inspectors_of, output_of, parsed
from harness import has_ended, status_field, tracer_of, until
from hoarding import PATIENT, await_ready, counts, heap, hoard, run_heap

# Enough that a test can act within a pause.
LINKS = 600000


def is_paused(pid):
    return status_field(pid, "State") == "t"


def assert_runs(hoarder):
    until(lambda: not is_paused(hoarder.pid), "the process to be resumed")
    hoarder.send_line()
    await_ready(hoarder)


def freeze_in_pause(lab, hoarder, limit=PATIENT):
    """Returns a command, its inspector and its tracer. The inspector is stopped while it has the process paused."""
    def attempt():
        cli = lab.start(CLI, "heap", "why", hoarder.pid, *limit)
        inspectors = []
        while cli.poll() is None and not (inspectors and is_paused(hoarder.pid)):
            inspectors = inspectors or inspectors_of(cli)
        if cli.poll() is not None:
            return None
        with contextlib.suppress(ProcessLookupError):
            os.kill(inspectors[0], signal.SIGSTOP)
        until(lambda: status_field(inspectors[0], "State") in ("T", "Z", None), "the inspector to stop")
        # A tracer that sleeps has no request to resume waiting.
        tracer = tracer_of(hoarder.pid)
        until(lambda: status_field(tracer, "State") in ("S", "Z", None), "the tracer to rest")
        if tracer and is_paused(hoarder.pid):
            return cli, inspectors[0], tracer
        with contextlib.suppress(ProcessLookupError):
            os.kill(inspectors[0], signal.SIGCONT)
        output_of(cli)
    return until(attempt, "a pause")


def test_too_long_a_pause_is_refused_beforehand_with_an_estimate(lab):
    hoarder = hoard(lab, "many", LINKS)
    switches = status_field(hoarder.pid, "voluntary_ctxt_switches")
    result = run_heap(lab, "why", hoarder.pid, "--max-pause", "1ms")
    assert_refused(result, "it was not paused")
    assert re.search(r"for about \d.*the limit is 1 ?ms.*raise --max-pause", result.stderr)
    assert status_field(hoarder.pid, "voluntary_ctxt_switches") == switches
    assert counts(heap(lab, "stat", hoarder.pid))["shop::Link"] == LINKS
    assert status_field(hoarder.pid, "voluntary_ctxt_switches") != switches


@pytest.mark.parametrize("victim", ["cli", "inspector", "tracer"])
def test_the_process_is_resumed_when_we_are_killed(lab, victim):
    hoarder = hoard(lab, "many", LINKS)
    cli, inspector, tracer = freeze_in_pause(lab, hoarder)
    os.kill({"cli": cli.pid, "inspector": inspector, "tracer": tracer}[victim], signal.SIGKILL)
    if victim == "cli":
        with contextlib.suppress(ProcessLookupError):  # the kernel ends a stopped orphan
            os.kill(inspector, signal.SIGCONT)
    assert_runs(hoarder)
    until(lambda: not tracer_of(hoarder.pid), "the tracer to go")
    if victim == "tracer":
        os.kill(inspector, signal.SIGCONT)
    # What was read while the process ran is no answer.
    assert victim == "cli" or (output_of(cli, 1) == "" and cli.log())
    until(lambda: has_ended(inspector), "the inspector to end")


def test_the_process_is_resumed_when_the_inspector_stalls(lab):
    hoarder = hoard(lab, "many", LINKS)
    cli, inspector, _ = freeze_in_pause(lab, hoarder, ["--max-pause", "2s"])
    assert_runs(hoarder)
    os.kill(inspector, signal.SIGCONT)
    assert output_of(cli, 1) == "" and "the pause reached its limit" in cli.log()


def test_a_stopped_process_stays_stopped(lab):
    hoarder = hoard(lab, "many", 10)
    hoarder.send_signal(signal.SIGSTOP)
    until(lambda: status_field(hoarder.pid, "State") == "T", "it to stop")
    assert counts(heap(lab, "stat", hoarder.pid))["shop::Link"] == 10
    until(lambda: status_field(hoarder.pid, "State") == "T", "it to be stopped again")
    hoarder.send_signal(signal.SIGCONT)
    assert_runs(hoarder)


def test_a_traced_process_is_read_here_and_from_afar_and_nothing_is_stored(lab, fleet):
    hoarder, operator = hoard(lab, "hoard"), Operator(fleet)
    agent = operator.agent("web", "--pid", hoarder.pid)
    tracer = until(lambda: tracer_of(hoarder.pid), "the tracer to attach")
    remote = operator.ask("heap", "stat", "--host", "web", hoarder.pid, *PATIENT)
    assert remote["host"] == "web" and counts(remote) == counts(heap(lab, "stat", hoarder.pid))
    assert counts(remote)["shop::Order"] == 1000
    shown = operator.run("heap", "show", "--host", "web", hoarder.pid, hoarder.at["order"], *PATIENT)
    assert "top-secr" in shown.stdout
    assert operator.run("heap", "stat", "--host", "web", hoarder.pid, role="reader").returncode == 1
    assert tracer_of(hoarder.pid) == tracer
    assert_runs(hoarder)
    assert [(*entry["what"].split()[:2], entry["outcome"]) for entry in operator.audit()[:4]] == [
        ("heap", question, outcome) for question in ("stat", "show") for outcome in ("started", "done")]
    stored = b"".join(path.read_bytes() for path in fleet.data.rglob("*") if path.is_file())
    stored += (fleet.process.log() + agent.log()).encode()
    assert b"heap show" in stored and not re.search(rb"top-secr|shop::Order|shop::Invoice", stored)


def test_a_watch_ranks_what_grows(lab):
    hoarder = hoard(lab, "hoard")

    def watch():
        cli = lab.start(CLI, "heap", "stat", hoarder.pid, "--watch", "200ms", "--type", "shop::*", "--json", *PATIENT)
        while cli.poll() is None:
            assert_runs(hoarder)
        report = json.loads(output_of(cli))
        return report if report["types"][0]["count_change"] else None
    report = until(watch, "a watch in which orders are added")
    growing, *others = report["types"]
    assert (growing["type"], report["intervals"]) == ("shop::Order", 4) and growing["rises"]
    assert growing["bytes_change"] >= 40 * growing["count_change"] > 0
    assert {(row["type"], row["count_change"]) for row in others} == {("shop::Invoice", 0), ("shop::Ticket<7>", 0)}


def test_a_stale_address_is_never_answered_for(lab):
    hoarder = hoard(lab, "reuse")
    address = hoarder.at["block"]
    assert parsed(run_heap(lab, "show", hoarder.pid, address, "--json"))["object"]["type"] == "shop::Link"
    assert_refused(run_heap(lab, "root", hoarder.pid, hex(int(address, 16) + 8)), f"inside the shop::Link at {address}")
    assert_runs(hoarder)
    assert_refused(run_heap(lab, "root", hoarder.pid, address), "it may have been freed")
    assert_runs(hoarder)
    assert hoarder.at["block"] == address
    assert_refused(run_heap(lab, "root", hoarder.pid, address), "is stale")
    assert heap(lab, "root", hoarder.pid, address, "--as-is")["object"]["type"] == "shop::Ticket<3>"


def test_wrong_usage_is_explained(lab):
    pid = hoard(lab, "many", 10).pid
    for arguments, words in [([], "the question is missing"), (["size", pid], "unknown question"), (["stat"], "TARGET"),
                             (["root", pid], "ADDRESS"), (["show", pid, "here"], "is not an address"),
                             (["why", pid, "--type", "x"], "takes no --type"),
                             (["list", pid, "--watch", "1s"], "takes no --watch"),
                             (["stat", "--core", "core", "--watch", "1s"], "a core does not change"),
                             (["stat", pid, "--max-pause", "0"], "max-pause")]:
        assert_refused(run_heap(lab, *arguments), words, status=2)
    assert_refused(run_heap(lab, "exceptions", pid), "keeps no record of exceptions")
    assert "Did you mean shop::Link?" in heap(lab, "list", pid, "--type", "link")["notes"][0]
