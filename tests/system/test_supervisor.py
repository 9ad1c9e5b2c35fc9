"""What the daemons tell systemd. tests/guest/test_packages.py runs them under the real one."""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
from harness import BIN, PATIENCE, ROOT, TARGETS, require, status_field, until

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000
# As systemd does between its fork and its exec.
AS_SERVICE = ["sh", "-c", 'export WATCHDOG_PID=$$ SYSTEMD_EXEC_PID=$$ LISTEN_PID=$$; exec "$@"', "-"]


class Manager:
    def __init__(self, lab):
        self.lab, path = lab, lab.new_path("notify")
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))
        self.env = {"NOTIFY_SOCKET": str(path), "WATCHDOG_USEC": "200000"}

    def start(self, *command):
        process = self.lab.start(*AS_SERVICE, *command, env=self.env)
        process.args = list(map(str, command))  # so that the lab checks its log
        return process

    def next(self):
        self.socket.settimeout(PATIENCE)
        return self.socket.recv(100).decode()

    def next_state(self):
        return next(message for message in iter(self.next, None) if message != "WATCHDOG=1")

    def drain(self):
        messages = []
        self.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                messages.append(self.socket.recv(100).decode())
        return messages


@pytest.fixture
def manager(lab):
    manager = Manager(lab)
    with manager.socket:
        yield manager


@contextlib.contextmanager
def workers_frozen(pid):
    """The threads that the program started itself. nng names its own."""
    ptrace = ctypes.CDLL(None).ptrace
    tasks = Path(f"/proc/{pid}/task")
    threads = [int(task.name) for task in tasks.iterdir()
               if int(task.name) != pid and not (task / "comm").read_text().startswith("nng:")]
    for thread in threads:
        # One that is still starting up may hold a lock that the main thread needs.
        until(lambda: status_field(thread, "State") == "S", "a thread to wait")
        assert ptrace(PTRACE_SEIZE, thread, None, None) == 0 and ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
        os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        for thread in threads:
            ptrace(PTRACE_DETACH, thread, None, None)


def test_the_agent_is_ready_without_its_aggregator_feeds_reloads_and_stops(lab, fleet, manager):
    fleet.kill()
    agent = manager.start(*fleet.agent_command("--match", "no-such-program"))
    assert manager.next() == "READY=1" and "info started" in agent.log()
    assert [manager.next() for _ in range(3)] == ["WATCHDOG=1"] * 3
    agent.send_signal(signal.SIGHUP)
    assert [manager.next_state(), manager.next_state()] == ["RELOADING=1", "READY=1"] and "reloaded" in agent.log()
    agent.terminate()
    assert (manager.next_state(), agent.finish()) == ("STOPPING=1", 0)


def test_the_manager_may_listen_on_an_abstract_name(lab, fleet):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{lab.dir}")
        listener.settimeout(PATIENCE)
        lab.start(*fleet.agent_command("--match", "no-such-program"), env={"NOTIFY_SOCKET": f"@{lab.dir}"})
        assert listener.recv(100) == b"READY=1"


def test_a_daemon_that_cannot_start_is_never_ready(lab, fleet, manager):
    for command in [[BIN / "fleetstack-aggregator", "--data-dir", lab.new_path("data"), "--listen", fleet.url],
                    fleet.agent_command("--match", "no-such-program", state="/dev/null/state")]:
        assert (manager.start(*command).finish(), manager.drain()) == (1, [])


def test_the_aggregator_feeds_only_while_it_takes_calls(lab, manager):
    data, url = lab.new_path("data"), f"ipc://{lab.new_path('socket')}"
    aggregator = manager.start(BIN / "fleetstack-aggregator", "--data-dir", data, "--listen", url)
    assert [manager.next(), manager.next()] == ["READY=1", "WATCHDOG=1"]
    with workers_frozen(aggregator.pid):
        cli = lab.start(BIN / "fleetstack", "hosts", "--server", url, "--token-file", data / "reader.token",
                        "--timeout", f"{2 * PATIENCE}s")
        until(lambda: [manager.drain()] and "error stuck" in aggregator.log(), "it to notice")
        manager.drain()
        until(lambda: aggregator.log().count("error stuck") > 1, "another turn")
        assert manager.drain() == []
    assert (cli.finish(), manager.next()) == (0, "WATCHDOG=1")
    aggregator.terminate()
    assert (manager.next_state(), aggregator.finish()) == ("STOPPING=1", 0)


def test_a_command_speaks_for_itself_and_takes_over_the_watchdog_and_the_sockets(fleet, manager):
    program = """import json, os, socket
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"STATUS=mine", os.environ["NOTIFY_SOCKET"])
print(json.dumps([int(os.environ[key]) - os.getpid() for key in ["WATCHDOG_PID", "LISTEN_PID", "SYSTEMD_EXEC_PID"]]))"""
    agent = manager.start(*fleet.agent_command("--", "/usr/bin/python3", "-c", program))
    assert (json.loads(agent.read_line()), agent.finish(), manager.drain()) == ([0, 0, 0], 0, ["STATUS=mine"])


def test_an_agent_that_a_service_starts_says_nothing_in_its_name(lab, fleet, manager):
    target = lab.start(TARGETS / "crasher", "wait")
    agent = lab.start(*fleet.agent_command("--pid", target.pid), env={**manager.env, "SYSTEMD_EXEC_PID": "1"})
    until(lambda: fleet.query("hosts")["hosts"], "the agent")
    assert (agent.stop(), manager.drain()) == (0, [])


@pytest.mark.parametrize("program, exposure", [("fleetstack-agent", 52), ("fleetstack-aggregator", 17)])
def test_systemd_finds_no_fault_in_an_installed_unit_and_its_sandbox_does_not_loosen(lab, program, exposure):
    require(shutil.which("systemd-analyze"), "needs systemd-analyze; run tests/run")
    unit = lab.dir / f"{program}.service"
    unit.write_text((ROOT / "deploy/systemd" / unit.name).read_text().replace("/usr/bin/fleet", f"{BIN}/fleet"))
    result = lab.run("systemd-analyze", "verify", "--recursive-errors=no", unit,
                     env={"MANPATH": str(BIN.parent / "share/man")})
    assert (result.returncode, result.stderr) == (0, "")
    result = lab.run("systemd-analyze", "security", "--offline=true", f"--threshold={exposure}", unit)
    assert result.returncode == 0, result.stdout
