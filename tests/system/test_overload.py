"""More than the aggregator can take: who is told to wait, that agents do, and that nothing is lost."""

import contextlib
import os
import select
import signal
import socket
import sqlite3
import time
from pathlib import Path

from callers import OK, UNAVAILABLE, Caller, batch, crash, parse, profile, spool, stacks, workload
from faulting import alerting_fleet
from harness import PATIENCE, TARGETS, await_rest, suspend, until
from made_profiles import field
from raw_rpc import address
from test_quotas_calls import ENDLESS, loaded
from wiretap import Wiretap

CURRENT, URGENT, BACKLOG = 0, 1, 2
THREADS, QUEUE, CALLS_AT_ONCE = 64, 256, 8


@contextlib.contextmanager
def stalled(fleet):
    """Nothing can be committed meanwhile."""
    with contextlib.closing(sqlite3.connect(fleet.data / "fleetstack.db", PATIENCE, isolation_level=None)) as store:
        store.execute("BEGIN IMMEDIATE")
        yield


class Crowd:
    """Callers that have shown their tokens, with room for `count` batches of three samples."""

    def __init__(self, fleet, count):
        self.callers = [Caller(fleet) for _ in range(count // CALLS_AT_ONCE + 1)]
        self.waiting = []
        for caller in self.callers:
            caller.call("Ingest/Push")

    def offer(self, count, priority):
        for _ in range(count):
            self.waiting.append(min(self.callers, key=self.waiting.count))
            self.waiting[-1].send("Ingest/Push", field(1, batch(stacks("f"), profile(workload("crowd")))),
                                  padding=field(7, priority))

    def next_answer(self):
        caller = select.select(self.callers, [], [], PATIENCE)[0][0]
        self.waiting.remove(caller)
        return caller.answer()

    def overfill(self, places, priority):
        """A call that comes before a thread has woken may be refused early."""
        self.offer(places + 1, priority)
        status, text = self.next_answer()
        assert status == UNAVAILABLE and f"its limit of {QUEUE} such calls wait already" in text

    def count_stored(self):
        return sum(self.next_answer().status == OK for _ in range(len(self.waiting)))


def test_a_full_queue_of_backlog_keeps_out_neither_current_batches_nor_crashes(fleet):
    backlog, current, crashed = Crowd(fleet, THREADS + QUEUE), Crowd(fleet, 8), Caller(fleet)
    with stalled(fleet):
        backlog.overfill(THREADS // 2 + QUEUE, BACKLOG)
        current.offer(8, CURRENT)
        crashed.send("Ingest/Push", field(1, batch(crash("boom"))), padding=field(7, URGENT))
    assert crashed.answer().status == OK and current.count_stored() == 8
    stored = backlog.count_stored()
    assert stored >= QUEUE - THREADS and fleet.coverage()["samples"] == 3 * (stored + 8)


def test_an_agent_that_is_refused_waits_as_it_is_told_and_loses_nothing(lab, fleet):
    state, tap = lab.new_path("state"), Wiretap(fleet)
    crowd, latecomers = Crowd(fleet, THREADS + QUEUE), Crowd(fleet, THREADS)
    for number in range(20):
        spool(state, batch(stacks(f"f{number}"), profile(workload()), host="web-2"), 3)
    with stalled(fleet):
        crowd.overfill(THREADS + QUEUE, CURRENT)
        # Each thread that wakes late frees a place in the queue.
        await_rest(fleet.process.pid)
        latecomers.overfill(THREADS, CURRENT)
        agent = fleet.agent("--pid", lab.start("cat").pid, "--host-name", "web-2", state=state, url=tap.url)
        until(lambda: "the aggregator is busy" in agent.log(), "the agent to be refused")
    crowd.count_stored()
    latecomers.count_stored()
    fleet.await_samples(60, "--service", "shop")
    assert agent.stop() == 0 and fleet.coverage("--service", "shop")["samples"] == 60
    assert not any(count for host in fleet.query("hosts")["hosts"] for count in host["dropped"].values())

    answers, at, pauses = b"".join(tap.answers), 8, []
    while at < len(answers):
        end = at + 8 + int.from_bytes(answers[at:at + 8], "big")
        response, at = parse(answers[at + 12:end]), end
        pauses.append(response[4] * (response[2] == UNAVAILABLE))
    sent = [parse(fields[5])[2] for fields, _ in tap.requests()]
    assert max(pauses) == QUEUE * 20
    assert all(later - earlier >= pause * 10 ** 6 for earlier, later, pause in zip(sent, sent[1:], pauses))
    priorities = [fields[7] for fields, _ in tap.requests()]
    assert priorities[0] == CURRENT and BACKLOG in priorities
    tap.close()


def test_slow_queries_give_way_and_hold_up_neither_a_batch_nor_an_alert(lab):
    webhook = lab.webhook()
    fleet = loaded(lab, "--max-queries", 1, "--webhook", webhook.url)
    pid, reader = fleet.process.pid, Caller(fleet, "reader")
    reader.send("Query/Top", ENDLESS)

    def niceness():
        with contextlib.suppress(ProcessLookupError):
            return max(os.getpriority(os.PRIO_PROCESS, int(tid)) for tid in os.listdir(f"/proc/{pid}/task"))
    until(lambda: niceness() == min(os.nice(0) + 10, 19), "the query to give way")
    Caller(fleet).push(stacks("f"), profile(workload()), crash("boom"))
    until(lambda: webhook.calls, "the alert")
    assert not select.select([reader], [], [], 0)[0]


def test_a_crowd_that_has_waited_too_long_is_turned_away_and_the_last_are_served(fleet):
    suspend(fleet.process.pid)
    callers = [socket.create_connection(address(fleet), PATIENCE) for _ in range(200)]
    time.sleep(2.1)  # not a wait: their age
    fleet.process.send_signal(signal.SIGCONT)
    greeted = [bool(caller.recv(8)) for caller in callers]
    assert not any(greeted[:160]) and all(greeted[-30:])


def test_a_newcomer_pushes_out_no_handshake_that_is_under_way(lab):
    fleet, start = lab.aggregator("--max-unauthenticated", 2), time.monotonic()
    first = Caller(fleet, None)
    first.socket.sendall(first.frame("Ingest/Push", b"")[:-1])
    ends = f"0100007F:{address(fleet)[1]:04X} 0100007F:{first.socket.getsockname()[1]:04X}"
    until(lambda: f"{ends} 01 00000000:00000000" in Path("/proc/net/tcp").read_text(), "its bytes to be read")
    second = Caller(fleet, None, address="127.0.0.2")
    with socket.create_connection(address(fleet), PATIENCE, ("127.0.0.3", 0)) as third:
        is_greeted = third.recv(8)
    assert not (is_greeted or first.is_closed() or second.is_closed()) or time.monotonic() > start + 5


def test_an_agent_has_one_connection_and_short_batches_that_outlast_its_aggregator(lab):
    fleet = alerting_fleet(lab)
    tap = Wiretap(fleet)
    agent = fleet.agent("--allow-inspect", "--pid", lab.start(TARGETS / "shop").pid, url=tap.url, hz=199)

    def short_batches():
        return [fields for fields, body in tap.requests() if fields[9] and parse(body)[3]]
    until(lambda: len(short_batches()) > 2 and b"Relay/Await" in tap.sent(), "short batches and a poll")
    assert len(tap.streams) == 1

    suspend(agent.pid)
    fleet.kill()
    fleet.start()
    Caller(fleet).call("Ingest/Push", field(4, 1) + field(1, batch(
        stacks(*(f"foreign{number}" for number in range(2000))), profile(workload("other"), range(2000)))))
    before = len(short_batches())
    agent.send_signal(signal.SIGCONT)
    until(lambda: len(short_batches()) > before + 2, "more short batches")
    assert agent.stop() == 0
    assert f"samples {fleet.coverage('--service', 'shop')['samples']}," in agent.log()
    assert not [name for name in fleet.functions("--service", "shop") if name.startswith("foreign")]
    tap.close()
