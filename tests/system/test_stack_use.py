"""Each sample knows how much of its thread's stack is in use."""

import pytest
from harness import TARGETS, names, until
from receivers import PagerDuty


def deepest(fleet, *filters):
    return fleet.query("stacks", "--deepest", *filters)["stacks"]


def dig(lab, fleet, place, percent):
    target = lab.start("sh", "-c", 'ulimit -s 4096; exec "$@"', "-", TARGETS / "digger", place, percent)
    fleet.agent("--pid", target.pid, "--service", f"{place}-{percent}", hz=97)


@pytest.mark.parametrize("place, size", [("main", 4 << 20), ("thread", 1 << 20)])
def test_stacks_rank_by_their_share_and_only_one_past_80_percent_alerts(lab, place, size):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url)
    for percent in [40, 90]:
        dig(lab, fleet, place, percent)
        until(lambda: [stack for stack in deepest(fleet)[:1] if stack["stack_used_percent"] > percent - 1], "the depth")
        first = deepest(fleet)[0]
        assert first["stack_used_percent"] < percent + 3 and "dig" in names(first["frames"])
        assert first["stack_size_bytes"] == pytest.approx(size, abs=8192)
    (call,) = until(lambda: webhook.calls, "the alert")
    assert (call["type"], call["data"]["service"]) == ("stack.near_limit", f"{place}-90")


def test_a_warning_names_the_recursion_and_its_incident_has_an_end(lab):
    pager = PagerDuty(lab)
    fleet = lab.aggregator("--pagerduty", pager.KEY, "--pagerduty-url", pager.url)
    dig(lab, fleet, "main", 90)

    def alerts():
        return fleet.query("alerts")["alerts"]
    until(lambda: len(alerts()) == 2, "the warning and its end")
    assert [(alert["type"], alert["state"]) for alert in alerts()] == [
        ("alert.closed", "pending"), ("stack.near_limit", "delivered")]
    assert fleet.text("alerts").splitlines()[1].startswith("in 5h")
    (incident,) = pager.open.values()
    assert incident["summary"].endswith(" of a thread's stack in use in dig")


def test_a_stack_without_a_limit_has_no_share(lab, fleet):
    target = lab.start("sh", "-c", 'ulimit -s unlimited; exec "$@"', "-", TARGETS / "burner", "split")
    until(lambda: "burner" in open(f"/proc/{target.pid}/comm").read(), "the program to start")
    fleet.agent("--pid", target.pid)
    fleet.await_samples(100)
    assert deepest(fleet) == []


def test_stacks_that_share_a_mapping_are_not_taken_for_one(lab, fleet):
    target = lab.start(TARGETS / "digger", "unguarded")
    fleet.agent("--pid", target.pid)
    until(lambda: deepest(fleet), "the upper thread")
    target.send_line()
    until(lambda: [stack for stack in deepest(fleet)
                   if "dig" in names(stack["frames"]) and stack["stack_used_percent"] > 8], "the lower thread")
    assert deepest(fleet)[0]["stack_used_percent"] == pytest.approx(10, abs=2)
