"""How files of symbols get to the aggregator: by upload or from debuginfod, whole or damaged."""

import contextlib
import ctypes
import fcntl
import json
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import urllib.request

import pytest
from harness import BIN, RUNTIMES, TARGETS, children_of, free_port, names, require, until
from stripping import Build, alerts, build_id, crash, report, upload


def stored(fleet):
    return sorted(path.name for path in (fleet.data / "symbols").iterdir())


def test_each_file_is_taken_or_refused_with_its_reason(lab, fleet):
    build = Build(lab)
    (lab.dir / "notes.txt").write_text("no program")
    os.mkfifo(lab.dir / "pipe")
    refusals = {build.stripped: "has no symbols", TARGETS / "till-anonymous": "has no build ID",
                "notes.txt": "not an ELF file", "absent": "No such file", "pipe": "not a regular file"}
    result = fleet.cli("symbols", "upload", *refusals, build.debug, role="operator")
    assert result.returncode == 1 and f"build ID {build.id}" in result.stdout and "with lines" in result.stdout
    for line, (path, words) in zip(result.stderr.splitlines(), refusals.items(), strict=True):
        assert f"{path}: " in line and words in line
    (listed,) = fleet.query("symbols", "list")["symbols"]
    assert (listed["build_id"], listed["name"], listed["source"], listed["lines"]) == (
        build.id, "till.debug", "upload", True)
    assert build.id in fleet.text("symbols", "list") and stored(fleet) == [build.id]

    # Neither the same file nor a poorer one replaces it.
    again = upload(fleet, build.debug, build.copy("till", "--strip-debug"))
    assert [(outcome["was_known"], outcome["added"]) for outcome in again] == [(True, listed["added"])] * 2


def test_only_an_operator_uploads_and_usage_is_checked(lab, fleet):
    for role in "reader", "agent":
        result = fleet.cli("symbols", "upload", TARGETS / "till", role=role)
        assert result.returncode == 1 and "operator" in result.stderr
    assert stored(fleet) == [] and "no symbols" in fleet.text("symbols", "list")
    for words in (), ("upload",), ("list", "more"), ("lost",), ("list", "--service", "shop"):
        assert fleet.cli("symbols", *words).returncode == 2


def peak_bytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024


def test_a_file_far_larger_than_a_message_is_not_held_in_memory(lab):
    size, build = 64 << 20, Build(lab)
    fleet = lab.aggregator("--symbols-max-size", "65M")
    with open(build.debug, "ab") as file:
        file.write(os.urandom(1 << 20) * 12)
        file.truncate(size)
    before = peak_bytes(fleet.process)
    (outcome,) = upload(fleet, build.debug)
    assert outcome["bytes"] == size and outcome["lines"] and outcome["stored_bytes"] < 1 << 20
    # The sanitizer keeps what is freed.
    assert peak_bytes(fleet.process) - before < size / 2 or b"__asan_init" in (BIN / "fleetstack").read_bytes()
    os.truncate(build.debug, 66 << 20)
    result = fleet.cli("symbols", "upload", build.debug, role="operator")
    assert result.returncode == 1 and "--symbols-max-size" in result.stderr


def test_damaged_files_harm_nothing(lab, fleet):
    build, chance = Build(lab), random.Random(7)
    (known,) = crash(fleet, build.stripped)
    whole = build.debug.read_bytes()
    for number in range(8):
        damaged = bytearray(whole + bytes(number + 1))
        for _ in range(20):
            damaged[chance.randrange(1024, len(whole))] = chance.randrange(256)
        (lab.dir / "damaged").write_bytes(damaged if number % 4 else damaged[:chance.randrange(len(whole))])
        result = fleet.cli("symbols", "upload", "damaged", "--json", role="operator")
        assert result.returncode == ("error" in json.loads(result.stdout)["uploads"][0])
        assert report(fleet, known["id"])
    upload(fleet, build.debug)
    assert names(report(fleet, known["id"]))[:2] == ["write_price", "save_order"]
    assert stored(fleet) == [build.id] and not children_of(fleet.process.pid)

    # Nor does damage to what is stored.
    os.truncate(fleet.data / "symbols" / build.id, 100)
    assert names(report(fleet, known["id"]))[0].startswith("till+0x")
    assert build.id in fleet.text("symbols", "missing") and not upload(fleet, build.debug)[0]["was_known"]


def halt_indexer(lab, fleet):
    """Uploads our own program, which takes a while, until its indexer is caught in the act."""
    def attempt():
        for path in (fleet.data / "symbols").glob("*[0-9a-f]"):
            path.unlink()
        client = lab.start(BIN / "fleetstack", "symbols", "upload", BIN / "fleetstack-agent", "--server", fleet.url,
                           "--token-file", fleet.data / "operator.token", "--timeout", "60s")
        while client.poll() is None:
            for pid in children_of(fleet.process.pid):
                if halt(pid):
                    return client, pid
    return until(attempt, "an indexer at work")


def halt(pid):
    """Only one that has its DWARF mapped, and so is on its last step."""
    try:
        with open(f"/proc/{pid}/maps") as maps:
            if ".tmp" not in maps.read():
                return False
        os.kill(pid, signal.SIGSTOP)
        return True
    except OSError:
        return False


def test_an_indexer_that_hangs_or_dies_holds_nobody_up(lab, fleet):
    client, indexer = halt_indexer(lab, fleet)
    crash(fleet, TARGETS / "till")
    if client.poll() is None:  # else it had just answered
        os.kill(indexer, signal.SIGKILL)
        assert client.finish() == 0
        (listed,) = fleet.query("symbols", "list")["symbols"]
        assert listed["functions"] > 100 and not listed["lines"] and "indexer died" in listed["note"]

    impatient = lab.aggregator("--symbols-timeout", "1ms")
    result = impatient.cli("symbols", "upload", BIN / "fleetstack-agent", role="operator")
    assert "--symbols-timeout" in result.stderr + result.stdout


def share_dwarf(lab):
    """Two debug files as a distribution makes them, with a third for what they share."""
    require(shutil.which("dwz"), "needs dwz; run tests/run")
    builds, shared = [Build(lab), Build(lab, "till-next")], lab.new_path("shared")
    subprocess.check_call(["dwz", "-m", shared, *(build.debug for build in builds)])
    for build in builds:
        subprocess.check_call(["objcopy", "--compress-debug-sections", build.debug])
    return builds[0], shared


def test_compressed_dwarf_with_a_shared_file(lab, fleet):
    build, shared = share_dwarf(lab)
    (known,) = crash(fleet, build.stripped)
    (alone,) = upload(fleet, build.debug)
    assert not alone["lines"] and "dwz" in alone["note"]
    upload(fleet, build.debug, shared)
    assert names(report(fleet, known["id"]))[:2] == ["write_price", "save_order"]


@pytest.fixture
def only_loopback():
    """debuginfod cannot be told where to listen, so the test gets a network that has nothing else."""
    libc, new_network = ctypes.CDLL(None), 0x40000000
    with open("/proc/thread-self/ns/net") as usual:
        require(libc.unshare(new_network) == 0, "needs network namespaces")
        try:
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
            yield
        finally:
            assert libc.setns(usual.fileno(), new_network) == 0


def start_debuginfod(lab, *files):
    program = RUNTIMES / "debuginfod/usr/bin/debuginfod"
    require(program.exists(), "needs debuginfod; run tests/run")
    folder, port = lab.new_path("served"), free_port()
    folder.mkdir()
    for number, file in enumerate(files):
        shutil.copy(file, folder / str(number))
    lab.start(program, "-F", "-p", port, "-d", lab.new_path("index"), "-c", 1, folder, env={"DEBUGINFOD_URLS": ""})
    url, opener = f"http://127.0.0.1:{port}", urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def serves(file):
        for artifact in "debuginfo", "executable":
            with contextlib.suppress(OSError):
                return opener.open(f"{url}/buildid/{build_id(file)}/{artifact}").read()
    until(lambda: all(map(serves, files)), "debuginfod to index its files")
    return url


def test_debuginfod_names_what_is_stored_once_it_is_configured(only_loopback, lab):
    (build, shared), burner = share_dwarf(lab), Build(lab, "till-jumping")
    url = start_debuginfod(lab, build.debug, shared, burner.copy("till", "--strip-debug"))
    lab.env["DEBUGINFOD_URLS"] = url
    fleet = lab.aggregator("--webhook", lab.webhook().url)
    agent = fleet.agent("--pid", lab.start(burner.stripped).pid)
    fleet.await_samples(20)
    agent.stop()
    (known,) = crash(fleet, build.stripped)
    fleet.process.stop()
    assert stored(fleet) == [] and "till+0x" in known["title"]

    fleet.options += ("--debuginfod", f"http://127.0.0.1:{free_port()}", "--debuginfod", url + "/")
    fleet.start()
    until(lambda: names(report(fleet, known["id"]))[0] == "write_price", "the crash's names")
    fleet.await_function("ring_up")
    assert [(other["id"], other["title"]) for other in crash(fleet, build.stripped)] == [
        (known["id"], "segfault in write_price")]
    assert {listed["source"] for listed in fleet.query("symbols", "list")["symbols"]} == {"debuginfod"}
    assert alerts(fleet) == ["crash.new"] and "debuginfod_failed" in fleet.process.log()


def test_a_crash_waits_a_moment_for_debuginfod(only_loopback, lab):
    build = Build(lab, "till-next")
    fleet = lab.aggregator("--webhook", lab.webhook().url, "--debuginfod", start_debuginfod(lab, build.debug),
                           "--debuginfod-wait", "20s")
    crash(fleet, TARGETS / "till")
    state = lab.new_path("state")
    fleet.watch(build.stripped, "price", options=("--service", "shop"), state=state)
    fleet.drain(state)
    assert [known["count"] for known in fleet.await_crashes(2)] == [2] and alerts(fleet) == ["crash.new"]


def test_a_silent_debuginfod_delays_a_crash_only_so_long(lab):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        fleet = lab.aggregator("--debuginfod", url, "--debuginfod-wait", "100ms")
        state = lab.new_path("state")
        fleet.watch(Build(lab).stripped, "price", state=state)
        fleet.drain(state)
        assert "till+0x" in fleet.only_crash()["title"]
    assert fleet.process.stop() == 0
