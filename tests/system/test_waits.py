"""`fleetstack threads` says what each sleeping thread waits on, and names no owner that it cannot prove."""

import re
import signal
import socket

import pytest
from harness import await_rest, status_field, until
from listings import IN_NAMESPACES, SMALL_STACKS, by_name, gcore, listing, start_asleep, start_ready

OWNED = ["on_mutex", "on_timed", "on_recursive", "on_robust", "on_inheriting", "reader", "writer", "joiner"]
# Each has another source of names: debug files, the exported symbols, and none.
BUILDS = ["waiter", "waiter-32", "waiter-stripped"]
WITH_OWN_NETWORK = ["--net", "python3", "-c", """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: up
os.execv(sys.argv[1], sys.argv[1:])"""]


def owners(snapshot):
    return {thread["tid"]: thread["wait"].get("owner_tid") for thread in snapshot["threads"]}


def deadlocks(snapshot):
    return [note for note in snapshot["notes"] if "deadlock" in note]


@pytest.mark.parametrize("prefix", [[], IN_NAMESPACES], ids=["plain", "namespace"])
@pytest.mark.parametrize("target", BUILDS)
def test_each_lock_names_its_owner_and_nothing_else_does(lab, target, prefix):
    process = start_asleep(lab, target, "locks", prefix=prefix)
    snapshot = listing(lab, process.target)
    threads = by_name(snapshot)
    waits = {name: thread["wait"] for name, thread in threads.items()}
    holder = threads["holder"]
    assert holder.get("inner_tid") == (3 if prefix else None)
    assert {name: wait["owner_tid"] for name, wait in waits.items() if "owner_tid" in wait} == dict.fromkeys(
        OWNED, holder["tid"])
    assert waits["on_mutex"]["system_call"] == "futex" and waits["on_mutex"]["object"] == f"mutex {process.said[0]}"
    assert waits["reader"]["object"] == waits["writer"]["object"] == f"write-locked read-write lock {process.said[1]}"
    assert "none of these threads" in waits["on_orphan"]["object"]
    assert re.fullmatch("0x[0-9a-f]+", waits["on_homemade"]["object"])
    if target != "waiter-stripped":
        assert "condition variable" in waits["on_condition"]["object"]
        assert "read-locked" in waits["behind_reader"]["object"]
    assert not deadlocks(snapshot)


@pytest.mark.parametrize("target, diners", [("waiter", 1), ("waiter", 2), ("waiter-32", 3), ("waiter-stripped", 5)])
def test_a_deadlock_says_who_waits_for_whom(lab, target, diners):
    pid = start_asleep(lab, target, "deadlock", diners).pid
    # The second stops and wakes each thread.
    for snapshot in [listing(lab, pid), listing(lab, pid, "--locals")]:
        ring = [thread["tid"] for thread in snapshot["threads"] if thread["name"] == "diner"]
        (note,) = deadlocks(snapshot)
        said = {(int(a), int(b or a)) for a, b in re.findall(r"thread (\d+) waits for (?:thread (\d+)|itself)", note)}
        assert len(ring) == diners and {a for a, _ in said} == {b for _, b in said} == set(ring)
        assert all(owners(snapshot)[a] == b and (a != b or diners == 1) for a, b in said)
        assert by_name(snapshot)["bystander"]["wait"]["owner_tid"] in ring


def test_locks_that_change_hands_are_no_deadlock(lab):
    pid = start_ready(lab, "waiter", "contend").pid
    for _ in range(15):
        snapshot = listing(lab, pid, "--depth", 1)
        assert not deadlocks(snapshot)
        assert all(thread.get("wait", {}).get("owner_tid") != thread["tid"] for thread in snapshot["threads"])


@pytest.mark.parametrize("target, prefix", [("waiter", []), ("waiter-32", []), ("waiter", IN_NAMESPACES)])
def test_a_core_has_the_same_owners(lab, target, prefix):
    pid = start_asleep(lab, target, "locks", prefix=[*SMALL_STACKS, *prefix]).target
    live = owners(listing(lab, pid))
    assert owners(listing(lab, "--core", gcore(lab, pid))) == live and any(live.values())


@pytest.mark.parametrize("target, prefix", [("waiter", []), ("waiter-32", []),
                                            ("waiter", IN_NAMESPACES + WITH_OWN_NETWORK)],
                         ids=["64", "32", "namespaces"])
def test_files_peers_and_children_are_named(lab, target, prefix):
    folder = lab.new_path("files")
    folder.mkdir()
    process = start_asleep(lab, target, "files", folder, prefix=prefix)
    _, listening, connected, datagrams = process.said
    with open(f"/proc/{process.target}/task/{process.target}/children") as children:
        child = rf"process {int(children.read())} \(offspring\)"
    fd, pipe = r" \(fd \d+\)", r"pipe:\[\d+\] \(fd \d+\)"
    listener = f"TCP socket listening at 127.0.0.1:{listening}{fd}"
    udp = f"UDP socket at 127.0.0.1:{datagrams}{fd}"
    expected = {
        "on_pipe": f"read {pipe}, whose other end is open in {child}",
        "on_listener": f"accept4? {listener}",
        "on_tcp": rf"recv(from)? TCP socket to 127.0.0.1:{connected} from 127.0.0.1:\d+{fd}",
        "on_udp": f"recv(from)? {udp}",
        "on_unix": f"recv(from)? Unix socket to app.sock{fd}, whose other end is open in {child}",
        "on_poll": f"poll {pipe}; {udp}",
        "on_select": rf"\w*select6? {pipe}, whose other end is open in this process",
        "on_epoll": f"epoll_wait epoll{fd}, which watches {listener}",
        "on_child": f"wait4 its child, {child}",
        "on_any_child": f"waitid any child: {child}",
        "on_flock": f"flock a lock of {folder}/whole.lock{fd}, taken by {child}",
        "on_record": f"fcntl(64)? a lock of {folder}/record.lock{fd}, taken by {child}",
        "on_fifo": "openat fifo",
        "on_timer": "clock_nanosleep a timer of 1h",
    }
    threads = by_name(listing(lab, process.target))
    for name, pattern in expected.items():
        assert re.fullmatch(pattern, "{system_call} {object}".format(**threads[name]["wait"])), threads[name]["wait"]


def test_a_timed_call_keeps_its_name_after_a_stop(lab):
    folder = lab.new_path("files")
    folder.mkdir()
    process = start_asleep(lab, "waiter", "files", folder)
    process.send_signal(signal.SIGSTOP)
    until(lambda: status_field(process.pid, "State") == "T", "it to stop")
    tids = [thread["tid"] for thread in listing(lab, process.pid)["threads"]]
    until(lambda: all(status_field(tid, "State") == "T" for tid in tids), "every thread to stop")
    process.send_signal(signal.SIGCONT)
    await_rest(process.pid)
    threads = by_name(listing(lab, process.pid))
    assert [threads[name]["wait"]["system_call"] for name in ["on_poll", "on_timer"]] == ["poll", "clock_nanosleep"]


def test_an_ipv6_peer_and_a_long_list_are_named(lab):
    try:
        server = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("needs ::1")
    with server:
        port = server.getsockname()[1]
        process = lab.start("python3", "-c", f"""
import select, socket
peers = [socket.create_connection(("::1", {port})) for _ in range(9)]
print(flush=True)
select.select(peers, [], [])""")
        process.read_line()
        await_rest(process.pid)
        (thread,) = listing(lab, process.pid)["threads"]
    assert thread["wait"]["object"].count(f"TCP socket to [::1]:{port} from") == 6
    assert thread["wait"]["object"].endswith("; and 3 more")
