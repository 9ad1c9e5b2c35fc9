"""The limits on what the store tells apart. Past each the data is still counted, and others keep their room."""

import contextlib
import sqlite3

from callers import Caller, assert_serves_another, crash, limited, profile, stacks, throws, workload
from harness import until
from made_profiles import field, message
from scraping import MONITORED, Scraper


def counts(fleet, *filters):
    return {row["title"].removeprefix("segfault in "): row["count"] for row in fleet.crashes(*filters)}


def mixed(where):
    return f"More new crashes {where} than --max-new-signatures allows"


def restart(fleet, *options, ageing="SELECT 1"):
    fleet.process.stop()
    with contextlib.closing(sqlite3.connect(fleet.data / "fleetstack.db")) as store, store:
        store.execute(ageing)
    fleet.options = options or fleet.options
    fleet.start()
    return Caller(fleet)


def test_a_flood_of_signatures_is_counted_and_alerted_and_hides_no_other_crash(lab):
    hook = lab.webhook()
    fleet = lab.aggregator("--max-new-signatures", 2, "--webhook", hook.url, "--alert-burst", 100)
    caller = Caller(fleet)
    caller.push(crash("a"), crash("b"))
    assert not limited(fleet)
    caller.push(crash("c"), crash("d"), crash("a"))
    caller.push(crash("c"), crash("e", workload("cart")))
    caller.push(crash("f"), host="web-2")
    expected = {"a": 2, "b": 1, mixed("in shop"): 3, "e": 1, "f": 1}
    assert counts(fleet) == expected and limited(fleet) == {"new-signatures": 3}
    assert "web-1: 3 deaths filed under a mixed signature, past the limit 'new-signatures'" in fleet.text("hosts")
    until(lambda: len(hook.calls) >= 5, "the alerts")
    (alert,) = (call for call in hook.calls if call["data"]["kind"] == "mixed")
    assert (alert["type"], alert["data"]["title"]) == ("crash.new", mixed("in shop"))
    assert mixed("in shop") in fleet.text("crash", alert["data"]["id"])

    # Neither a restart nor new rules give room, or take the mixed deaths apart.
    caller = restart(fleet, *fleet.options, "--skip-function", "die")
    caller.push(crash("g"))
    assert counts(fleet) == {**expected, mixed("in shop"): 4}

    caller = restart(fleet, ageing=f"UPDATE allowances SET since = since - {86400 * 10**9}")
    caller.push(crash("c"), crash("d"), crash("h"))
    assert sorted(row["count"] for row in fleet.crashes() if row["kind"] == "mixed") == [1, 4]
    until(lambda: len({call["data"]["id"] for call in hook.calls}) == 8, "the next day's alerts")
    assert_serves_another(fleet)


def test_many_hosts_or_many_service_names_are_bounded_too(lab):
    fleet = lab.aggregator("--max-new-signatures", 2)
    caller = Caller(fleet)
    for host in range(11):
        caller.push(crash(f"a{host}"), crash(f"b{host}"), host=f"web-{host}")
    assert not limited(fleet, "web-9") and counts(fleet, "--host", "web-10") == {"a10": 1, mixed("in shop"): 1}

    caller.push(crash("first", workload("cart")), host="web-0")
    caller.push(*(crash(f"c{number}", workload(f"job-{number}")) for number in range(20)), host="batch")
    assert not limited(fleet, "batch")
    caller.push(crash("d", workload("job-20")), crash("e", workload("cart")), host="batch")
    assert counts(fleet, "--host", "batch", "--service", "job-20", "--service", "cart") == {
        mixed("on batch"): 1, "e": 1}
    assert_serves_another(fleet)


def test_workloads_lose_their_labels_then_their_release_and_last_their_name(lab):
    hook = lab.webhook()
    fleet = lab.aggregator("--max-new-workloads", 2, "--webhook", hook.url)
    caller = Caller(fleet)

    def sample(*owners, host="web-1"):
        caller.push(stacks("work"), *map(profile, owners), host=host)

    def samples(*filters):
        return fleet.coverage(*filters)["samples"] // 3
    sample(workload("shop", "1", pod="a"), workload("shop", "1", pod="b"))
    assert not limited(fleet)
    sample(workload("shop", "1", pod="c"), workload("shop", "1", pod="d"), workload("shop", "1", pod="a"),
           workload("shop", "2", pod="e"), workload("shop", "3", pod="f"), workload("cart", "1", pod="g"))
    sample(workload("shop", "1", pod="h"), host="web-2")
    assert (samples(), samples("--label", "pod=*"), samples("--label", "overflow=true")) == (9, 5, 4)
    assert [samples("--release", name) for name in ("1", "2", "(other)")] == [7, 1, 1]
    assert limited(fleet) == {"new-workloads": 4}

    caller.push(crash("a", workload("shop", "1", pod="a")))
    assert fleet.cli("resolve", fleet.crashes()[0]["id"], role="operator").returncode == 0
    caller.push(crash("a", workload("shop", "4", pod="i")))
    until(lambda: "crash.regressed" in [call["type"] for call in hook.calls], "the regression's alert")

    sample(*(workload(f"job-{number}") for number in range(22)), workload("cart"), host="batch")
    assert [samples("--host", "batch", "--service", name) for name in ("job-*", "(other)", "cart")] == [20, 2, 1]
    assert_serves_another(fleet)


def test_hosts(lab):
    hook = lab.webhook()
    fleet = lab.aggregator("--max-hosts", 7, "--webhook", hook.url)
    caller = Caller(fleet)
    assert_serves_another(fleet)
    for machine in range(20):
        caller.push(host="clone", machine=str(machine))
    assert limited(fleet, "clone") == {"hosts": 16}
    caller.push(host="web-1")
    caller.push(crash("late"), host="web-2")
    caller.report(host="web-3")
    assert [host["name"] for host in fleet.query("hosts")["hosts"]] == ["(other)", *["clone"] * 5, "other-1", "web-1"]
    assert limited(fleet, "(other)") == {"hosts": 2} and counts(fleet, "--host", "(other)") == {"late": 1}
    until(lambda: [call for call in hook.calls if b"web-2" in call["raw"]], "the alert, with the true host")
    assert_serves_another(fleet)

    restart(fleet, *fleet.options, "--keep-profiles", "400d",
            ageing="UPDATE hosts SET last_seen = 1 WHERE name = 'clone'")
    until(lambda: not limited(fleet, "clone"), "retention to delete the old hosts")
    Caller(fleet).push(crash("later"), host="web-2")
    assert counts(fleet, "--host", "web-2") == {"later": 1}


def test_stacks_threads_and_exception_sites(lab):
    fleet = lab.aggregator("--max-new-stacks", 2, "--max-thread-names", 2, "--max-new-exception-sites", 2,
                           *MONITORED)
    caller, shop, cart = Caller(fleet), workload(), workload("cart")
    caller.push(stacks("a", "b"), profile(shop, (0, 1), ("t1", "t2")), throws(shop, "A", "B"))
    assert not limited(fleet)
    caller.push(stacks("a", "c", "d", "e"), profile(shop, (0, 1, 2), ("t1", "t2", "t3")), profile(cart, (3,), ("t4",)),
                throws(shop, "A", "C"), throws(cart, "D"))
    assert {row["frames"][0]["function"]: row["samples"] for row in fleet.stacks()} == {
        "a": 6, "b": 3, "(other)": 6, "e": 3}
    assert {row["type"]: row["count"] for row in fleet.query("exceptions")["exceptions"]} == {"A": 4, "B": 2, "D": 2}
    assert limited(fleet) == {"new-stacks": 6, "thread-names": 3, "new-exception-sites": 2}
    assert Scraper(fleet.process).await_value('limited_total{limit="new-stacks"}', lambda times: times == 1)
    assert_serves_another(fleet)


def test_what_is_stored_stays_usable_under_lower_limits(lab):
    fleet = lab.aggregator()
    owners = [workload(pod=name) for name in "abc"]

    def push_all(caller):
        for host in "web-1", "web-2":
            caller.push(stacks(*"abc"), *(profile(owner, (0, 1, 2), "xyz") for owner in owners),
                        *map(crash, "abc", owners), throws(owners[0], *"ABC"), host=host)
    push_all(Caller(fleet))
    names = "hosts", "new-workloads", "new-signatures", "new-stacks", "new-exception-sites", "thread-names"
    push_all(restart(fleet, *(f"--max-{name}=1" for name in names)))
    assert counts(fleet) == {"a": 4, "b": 4, "c": 4} and not limited(fleet) and not limited(fleet, "web-2")


def test_the_exception_sites_of_a_batch_and_the_statuses_of_a_host(fleet):
    caller = Caller(fleet)

    def services(count):
        return b"".join(field(7, f"service-{number}") for number in range(count))
    caller.push(throws(workload(), *map(str, range(512))))
    for instance in range(255):
        caller.report(instance=f"i{instance}")
    caller.report(services(256))
    assert not limited(fleet)
    caller.push(throws(workload(), *map(str, range(513))))
    caller.report(services(257))
    caller.report(field(10, "n" * 4000) * 100, field(14, message("shop", "trace")), instance="another")
    assert limited(fleet) == {"batch-exception-sites": 2, "status-size": 2, "host-agents": 1}
    assert len(fleet.query("hosts")["hosts"][0]["services"]) == 256
    assert_serves_another(fleet)


def test_the_bytes_of_a_status_and_of_all_those_of_a_host(fleet):
    def report(size, instance):
        """Each of its notes but the last takes 4,003 bytes."""
        room = size - len(message(message("web-1", "0"), instance, "1.0", 600_000))
        Caller(fleet).report(field(10, "n" * 4000) * (room // 4003), field(10, "n" * (room % 4003 - 3)),
                             instance=instance)
    for number in range(8):
        report(256 * 1024, f"i{number}")
    assert not limited(fleet)
    report(256 * 1024 + 1, "i8")
    assert limited(fleet) == {"status-size": 1, "host-agents": 1}
