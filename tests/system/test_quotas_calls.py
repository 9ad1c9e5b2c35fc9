"""The limits on messages, connections and queries: at each, past it, and with another agent served meanwhile."""

import contextlib
import os
import re
import resource
import select
import struct
import time
from pathlib import Path

import pytest
from callers import (DEADLINE_EXCEEDED, EXHAUSTED, MB, OK, UNAUTHENTICATED, UNAVAILABLE, Caller, assert_serves_another,
                     batch, crash, profile, spool, stacks, workload)
from harness import BIN, PATIENCE, cpu_seconds, status_field, until
from made_profiles import deliver, field, many_stacks, message
from scraping import MONITORED, Scraper


def padding(size):
    """An unknown field of exactly this size, from 2 MB on."""
    return field(99, bytes(size - 6))


def test_message_sizes(fleet):
    caller = Caller(fleet)
    assert caller.call("Ingest/Push", padding(32 * MB)).status == OK
    status, text = caller.call("Ingest/Push", padding(32 * MB + 1))
    assert status == EXHAUSTED and f"over the limit of {32 * MB}; fix: send less" in text
    status, text = caller.call("Ingest/Push", field(1, field(8, b"") * MB))
    assert status == EXHAUSTED and "too much memory to decode; fix:" in text

    bare = len(caller.frame("Ingest/Push", b"")) - 8
    assert caller.call("Ingest/Push", padding=padding(8 * MB - bare)).status == OK
    caller.socket.sendall(struct.pack(">Q", 8 * MB + 1))
    until(caller.is_closed, "the connection to close")
    assert_serves_another(fleet)


def test_the_tables_of_a_batch(fleet):
    caller = Caller(fleet)
    storm = crash("loop", more=field(24, 1) + field(25, field(2, 1)) * ((1 << 16) - 1))
    # The batch at each limit is refused for its last part, so that it need not be stored.
    wrong = field(11, field(2, 1))
    for what, limit, entry in [("frames", 1 << 18, field(5, message("a_function"))),
                               ("stacks", 1 << 17, field(6, message(bytes(16)))),
                               ("profiles", 1 << 15, profile(workload(), ())), ("crashes", 1 << 10, crash("f")),
                               ("workloads with throws", 1 << 12, field(10, message(workload()))),
                               ("processes with readings of memory", 1 << 12, field(12, field(99, 1 << 60)))]:
        assert "a last minute needs" in caller.offer(entry * limit, wrong).text
        assert caller.offer(entry * (limit + 1), wrong) == (
            EXHAUSTED, f"a batch with {limit + 1} {what} is over the limit of {limit}; "
                       "fix: send less in one batch, as with a shorter --flush")
    assert "a last minute needs" in caller.offer(storm * 2, wrong * (1 << 15)).text
    assert "32769 last minutes is over" in caller.offer(wrong * ((1 << 15) + 1)).text
    assert "131073 deaths is over" in caller.offer(storm * 2, crash("f")).text
    assert_serves_another(fleet)


def test_names(fleet):
    caller, name = Caller(fleet), "n" * 255
    labels = {f"k{number:02}": name for number in range(64)}
    caller.push(stacks("f" * 1024), profile(workload(name, name, **labels), threads=[name]), host=name)
    for owner in workload(name + "n"), workload("shop", name + "n"), workload(k=name + "n"), workload(z="z", **labels):
        assert re.search("at most (255 bytes|64 labels)", caller.offer(stacks("f"), profile(owner)).text)
    assert "1 to 255 bytes" in caller.offer(host=name + "n").text
    assert "at most 4096 bytes" in caller.offer(stacks("f" * 4097)).text
    assert_serves_another(fleet)


def test_a_refused_batch_holds_up_no_other_and_is_not_sent_for_ever(lab, fleet):
    state, good = lab.new_path("state"), stacks("work") + profile(workload())
    malformed = stacks("work") + profile(workload(""))
    long_ago = message(time.time_ns() - 8 * 86400 * 10**9, 1, "earlier")
    spool(state, batch(good), 3)
    spool(state, batch(good, field(10, message(workload())) * 4097), 100)
    spool(state, batch(malformed, sealed=long_ago), 20)
    spool(state, batch(malformed), 4000)
    result = lab.run(*fleet.agent_command("--drain", "--host-name", "web-9", state=state))
    assert result.returncode == 1 and "1 batch stays" in result.stderr
    assert "batch_dropped: a batch with 4097 workloads with throws is over the limit of 4096" in result.stderr
    assert fleet.coverage()["samples"] == 3
    (host,) = fleet.query("hosts", "--host", "web-9")["hosts"]
    assert host["dropped"] == {"batches": 2, "samples": 120, "crashes": 0}


def test_neither_a_wrong_token_nor_age_drops_a_crash(lab, fleet):
    state, long_ago = lab.new_path("state"), message(time.time_ns() - 8 * 86400 * 10**9, 1, "earlier")
    spool(state, batch(stacks("work") + profile(workload()), sealed=long_ago), 3)
    words = [fleet.data / "reader.token" if word == fleet.data / "agent.token" else word
             for word in fleet.agent_command("--drain", state=state)]
    result = lab.run(*words)
    assert result.returncode == 1 and "the role reader" in result.stderr
    empty_crash = field(8, b"")
    spool(state, batch(stacks("work") + profile(workload("")), empty_crash, sealed=long_ago), 20, 1)
    result = fleet.drain(state)
    assert "batch_refused" in result.stderr and "1 batch stays" in result.stderr
    assert fleet.coverage("--since", "2020-01-01T00:00:00Z")["samples"] == 3


def test_connections(lab):
    fleet = lab.aggregator("--max-connections", 3, *MONITORED)
    callers = [Caller(fleet) for _ in range(4)]
    for caller in callers[:3]:
        caller.push()
    assert callers[3].offer() == (UNAVAILABLE, "the aggregator is at its limit of 3 connections; fix: raise the "
                                               "aggregator's --max-connections, and its limit on open files")
    assert Scraper(fleet.process).await_value('limited_total{limit="connections"}', lambda times: times == 1)
    callers[0].push(crash("meanwhile"))
    assert len(fleet.crashes()) == 1
    callers[1].close()
    until(lambda: Caller(fleet).offer().status == OK, "the place to be free")


@pytest.mark.parametrize("url", ["tls+tcp://127.0.0.1:0", "ipc://{}/socket"], ids=["tls", "ipc"])
def test_connections_count_on_every_transport(lab, url):
    fleet = lab.aggregator("--max-connections", 1, "--listen", url.format(lab.dir))
    known = Caller(fleet)
    known.push()
    fleet.url = until(lambda: re.findall(r"listening: (\S+)\n", fleet.process.log())[1:], "both listeners")[0]
    state = lab.new_path("state")
    spool(state, batch(crash("waits")), 0, 1)
    agent = lab.start(*fleet.agent_command("--drain", state=state))
    until(lambda: "limit of 1 connections" in fleet.process.log(), "the refusal")
    assert not fleet.crashes()
    known.close()
    until(lambda: agent.poll() is not None and fleet.drain(state).returncode == 0, "the crash to be taken")
    assert len(fleet.crashes()) == 1


def test_connections_never_take_the_descriptors_of_the_store(lab, fleet):
    fleet.kill()
    fleet.process = lab.start(BIN / "fleetstack-aggregator", "--data-dir", fleet.data, "--listen", fleet.url,
                              preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    until(lambda: "listening" in fleet.process.log(), "the aggregator to listen")
    assert "256 open files leave room for 48 connections" in fleet.process.log()
    agents = [Caller(fleet)]
    agents[0].push()
    flood = []
    for _ in range(300):
        with contextlib.suppress(ConnectionResetError):
            flood.append(Caller(fleet, address="127.0.0.2", greets=len(flood) % 2))
    until(lambda: len(os.listdir(f"/proc/{fleet.process.pid}/fd")) < 128, "those pushed out to close")
    assert_serves_another(fleet)
    while len(agents) < 48:
        agents.append(Caller(fleet))
        until(lambda: agents[-1].offer().status == OK, "a place")
    assert "limit of 48 connections" in Caller(fleet).offer().text
    assert len(fleet.crashes()) == 1


def test_callers_without_a_token_push_out_only_their_own(lab):
    fleet = lab.aggregator("--max-unauthenticated", 8, "--unauthenticated-time", "1h")
    slow = Caller(fleet)
    # One place is left for the aggregator's probe of its own listener.
    flood = [Caller(fleet, None, "127.0.0.2") for _ in range(6)]
    assert [caller.offer().status for caller in flood] == [UNAUTHENTICATED] * 6
    flood += [Caller(fleet, None, "127.0.0.2") for _ in range(20)]
    until(lambda: all(caller.is_closed() for caller in flood[:-7]), "the oldest to be closed")
    assert flood[-1].offer().status == UNAUTHENTICATED
    assert "limit 'unauthenticated' is reached; fix: raise the aggregator's --max-unauth" in fleet.process.log()
    slow.push()
    assert_serves_another(fleet)


def test_callers_without_a_token_hold_bounded_memory(lab):
    fleet = lab.aggregator("--unauthenticated-memory", "16M", "--unauthenticated-time", "1h")
    known = Caller(fleet)
    for _ in range(3):
        assert known.call("Ingest/Push", padding=padding(7 * MB)).status == OK

    def begin(size):
        caller = Caller(fleet, None, "127.0.0.2")
        with contextlib.suppress(ConnectionError):
            caller.socket.sendall(struct.pack(">Q", 8 * MB) + bytes(size))
        return caller
    before = int(status_field(fleet.process.pid, "RssAnon"))
    flood = [begin(0) for _ in range(60)] + [begin(7 * MB) for _ in range(2)]
    assert_serves_another(fleet)
    assert not any(caller.is_closed() for caller in flood)
    if "libasan" not in Path(f"/proc/{fleet.process.pid}/maps").read_text():
        assert int(status_field(fleet.process.pid, "RssAnon")) - before < 32 * 1024
    flood.append(begin(7 * MB))
    until(lambda: any(caller.is_closed() for caller in flood[-3:]), "one of the largest to be closed")
    assert "limit 'unauthenticated-memory'" in fleet.process.log()
    assert Caller(fleet).call("Ingest/Push", padding=padding(7 * MB)).status == OK
    assert not any(caller.is_closed() for caller in flood[:60])


def test_a_caller_has_only_so_long_to_show_a_token(lab):
    fleet = lab.aggregator("--unauthenticated-time", "1s")

    def admitted():
        with contextlib.suppress(ConnectionError):
            caller = Caller(fleet)
            caller.push()
            return caller
    known = until(admitted, "a connection")
    until(Caller(fleet, None).is_closed, "the connection to be closed")
    assert "limit 'unauthenticated-time'" in fleet.process.log()
    known.push()


def poll(host="web-1"):
    return message(os.urandom(16), message(host, "0"), "1") + field(5, 60_000)


def test_calls_that_wait_hold_bounded_memory(fleet):
    callers = [Caller(fleet) for _ in range(9)]
    for caller in callers:
        caller.send("Relay/Await", poll() + padding(30 * MB))
    (refused,), _, _ = select.select(callers, [], [], PATIENCE)
    assert refused.answer() == (UNAVAILABLE, "the aggregator is busy: the calls that wait are at the limit of 256 MB; "
                                             "fix: try again shortly")
    assert refused.call("Relay/Await", poll() + field(5, 0)).status == OK
    assert_serves_another(fleet)


def test_one_host_cannot_fill_the_relay(fleet):
    caller, at_once = Caller(fleet), field(5, 0)
    for _ in range(500):
        caller.socket.sendall(b"".join(caller.frame("Relay/Await", poll() + at_once) for _ in range(4)))
        assert {caller.answer().status for _ in range(4)} == {OK}
    assert "limit of 2000 agents for web-1; fix:" in caller.call("Relay/Await", poll() + at_once).text
    assert caller.call("Relay/Await", poll("web-2") + at_once).status == OK


def test_one_connection_has_only_so_many_calls(fleet):
    caller = Caller(fleet)
    for _ in range(15):
        caller.send("Relay/Await", poll())
    caller.push()
    with contextlib.suppress(ConnectionError):
        caller.send("Relay/Await", poll())
        caller.send("Relay/Await", poll())
    until(caller.is_closed, "the connection to be closed")
    assert "over the limit of 16 calls at once" in fleet.process.log()
    assert_serves_another(fleet)


# Each pattern is tried on each frame in 200 ways, which takes minutes in all.
ENDLESS = b"".join(field(16, "|".join(f"*?q{number}"[:4] for number in range(200))) for _ in range(64))


def loaded(lab, *options):
    fleet = lab.aggregator(*options)
    deliver(fleet, {(f"{'shop::' * 150}{number}",): 1 for number in range(4000)})
    return fleet


def test_queries_wait_in_a_bounded_queue_of_their_own_and_stop_when_their_callers_go(lab):
    fleet = loaded(lab, "--max-queries", 1)
    callers = [Caller(fleet, "reader") for _ in range(10)]
    idle = cpu_seconds(fleet.process.pid)
    callers[0].send("Query/Top", ENDLESS)
    until(lambda: cpu_seconds(fleet.process.pid) > idle + 0.3, "the query to run")
    for caller in callers[1:]:
        caller.send("Query/Top", ENDLESS)
    (refused,), _, _ = select.select(callers, [], [], PATIENCE)
    assert refused.answer() == (UNAVAILABLE, "the aggregator is busy: its limit of 8 such calls wait already; "
                                             "fix: try again shortly, or raise the aggregator's --max-queries")
    assert_serves_another(fleet)
    assert not select.select(callers, [], [], 0)[0]
    for caller in callers:
        caller.close()
    until(lambda: fleet.process.log().count("query_abandoned") == 9, "the queries to stop")

    status, text = Caller(fleet, "reader").call("Query/Top", ENDLESS, timeout_ms=200)
    assert status == DEADLINE_EXCEEDED and "deadline" in text
    assert fleet.coverage()["samples"] == 4000


def test_a_query_that_a_stop_cuts_off_may_be_asked_again(lab):
    fleet = loaded(lab)
    caller, idle = Caller(fleet, "reader"), cpu_seconds(fleet.process.pid)
    caller.send("Query/Top", ENDLESS)
    until(lambda: cpu_seconds(fleet.process.pid) > idle + 0.3, "the query to run")
    assert fleet.process.stop() == 0
    assert caller.answer() == (UNAVAILABLE, "the aggregator is stopping")


def test_the_time_of_a_query(lab):
    fleet = loaded(lab, "--query-time", "200ms")
    status, text = Caller(fleet, "reader").call("Query/Top", ENDLESS)
    assert status == EXHAUSTED and re.search("longer than the limit of .*; fix: narrow .* --query-time", text)
    assert_serves_another(fleet)


@pytest.mark.parametrize("option, value, words", [("--query-rows", 2000, "reads more than the limit of 2000 rows"),
                                                  ("--query-memory", "1M", "needs more than the limit of 1 MB")])
def test_the_rows_and_the_memory_of_a_query(lab, option, value, words):
    fleet = lab.aggregator(option, value)
    deliver(fleet, many_stacks(4000))
    deliver(fleet, many_stacks(100, depth=8), service="small")
    for command in "top", "stacks", "flame":
        result = fleet.cli(command, *(["-o", "out.svg"] if command == "flame" else []))
        assert result.returncode == 1 and re.search(f"{words}.*narrow.*{option}", result.stderr, re.S)
    assert_serves_another(fleet)
    assert len(fleet.stacks("--service", "small")) == 100 and len(fleet.crashes()) == 1
