"""A user without privileges gains nothing through root's agent, and takes nothing from others."""

import os
import pwd
import shutil
import signal
import struct
from pathlib import Path

import pytest
from harness import BIN, TARGETS, descriptors_of, names, suspend, tracer_of, until
from sitting import NOBODY

USER = pwd.getpwnam("nobody").pw_uid


def home(lab):
    folder = lab.new_path("home")
    folder.mkdir()
    os.chown(folder, USER, -1)
    return folder


def own_copy(source, path):
    os.chown(shutil.copy(source, path), USER, -1)
    return path


@pytest.fixture
def shared(lab):
    """As /tmp is."""
    folder = lab.new_path("tmp")
    folder.mkdir()
    folder.chmod(0o1777)
    return folder


def assert_others_are_served(lab, fleet, program):
    """`program` is root's burner, which the agent is waiting for."""
    target = lab.start(program, "with-plugin", TARGETS / "libplugin-first.so")
    fleet.await_function("first_plugin_work", "--service", program.name)
    until(lambda: tracer_of(target.pid), "the tracer")
    target.send_signal(signal.SIGUSR1)
    assert names(fleet.only_crash()["latest"]["threads"][0]["frames"])[0] == "plugin_crash"


@pytest.mark.parametrize("plant, state", [("mkdir state", "state"), ("mkdir state", "state/"),
                                          ("mkdir above", "above/state"), ("ln -s ../victim state", "state"),
                                          ("ln -s ../victim spool", ".")])
def test_a_directory_that_a_stranger_made_first_is_refused(lab, fleet, shared, plant, state):
    (lab.dir / "victim").mkdir()
    lab.run(*NOBODY, "sh", "-c", f"cd {shared} && {plant}", check=True)
    planted = shared / plant.split()[-1]
    results = [lab.run(*fleet.agent_command("--match", "none such", state=f"{shared}/{state}"))]
    if state != ".":
        results.append(lab.run(BIN / "fleetstack-aggregator", "--listen", "tcp://127.0.0.1:0",
                               "--data-dir", f"{shared}/{state}"))
    for result in results:
        assert result.returncode == 1 and f"{planted.name} belongs to user {USER}" in result.stderr
    assert not list((lab.dir / "victim").iterdir())


def test_the_directory_of_the_user_who_ran_sudo_is_taken(lab, fleet, shared):
    lab.run(*NOBODY, "mkdir", shared / "state", check=True)
    assert lab.run(*fleet.agent_command("--drain", state=shared / "state"), env={"SUDO_UID": str(USER)}).returncode == 0


def test_nothing_is_written_into_a_file_that_was_laid_in_the_way(lab, fleet, shared):
    fleet.watch("true", state=lab.dir / "model")
    victim = lab.new_path("victim")
    victim.write_text("precious")
    written = [path.name for path in (lab.dir / "model").iterdir() if path.is_file()]
    for name in written:
        os.link(victim, shared / f"{name}.tmp")
    assert written and "any user can remove or replace" in fleet.watch("true", state=shared).log()
    assert victim.read_text() == "precious" and all((shared / name).exists() for name in written)


def test_the_agents_files_and_sockets_are_closed_to_others(lab, fleet):
    state, program = lab.new_path("state"), lab.copy("crasher")
    state.mkdir(0o755)
    fleet.kill()
    target = lab.start(program, "wait")
    agent = fleet.agent("--match", program.name, "--allow-inspect", state=state, umask=0)
    until(lambda: tracer_of(target.pid), "the tracer")
    target.send_signal(signal.SIGABRT)
    until(lambda: "crash: abort" in agent.log() and list((state / "spool").iterdir()), "the report")
    suspend(agent.pid)
    modes = {path.name: path.lstat().st_mode for path in state.iterdir()}
    assert len(modes) >= 3 and {name: oct(mode) for name, mode in modes.items() if mode & 0o077} == {}

    sockets = descriptors_of(agent.pid)
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    assert not [row for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


@pytest.mark.parametrize("impostor", ["fifo", "link"])
def test_what_stands_in_a_librarys_place_is_never_opened(lab, fleet, impostor):
    folder, fifo, other = home(lab), lab.new_path("fifo"), lab.copy("burner")
    program = own_copy(TARGETS / "burner", folder / f"u{other.name}")
    library = own_copy(TARGETS / "libplugin-second.so", folder / "libapp.so")
    target = lab.start(*NOBODY, program, "with-plugin", library)
    target.read_line()
    os.mkfifo(fifo)
    library.unlink()
    for path in [library, folder / "libapp.so (deleted)"]:
        (os.link if impostor == "fifo" else os.symlink)(fifo, path)
    writer = lab.start("sh", "-c", 'echo >"$0"', fifo)
    # Without these the agent cannot use map_files, and has to go by the path.
    words = fleet.agent_command("--flush", "100ms", "--hz", 997, "--match", f"*{other.name}")
    lab.start("setpriv", "--bounding-set=-sys_admin,-checkpoint_restore", *words)
    fleet.await_function("burn_half", "--service", program.name)
    assert_others_are_served(lab, fleet, other)
    assert writer.poll() is None and "second_plugin_work" not in fleet.functions()


MAPPER = """import mmap, os, sys
kept = [mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=mmap.PROT_READ | mmap.PROT_EXEC) for path in sys.argv[1:]]
sys.stdin.read()"""


def test_countless_files_of_one_user_leave_descriptors_for_others(lab, fleet):
    folder, other = home(lab), lab.copy("burner")
    files = [own_copy(TARGETS / "libplugin-second.so", folder / f"{number}.so") for number in range(300)]
    target = lab.start(*NOBODY, "/usr/bin/python3", "-c", MAPPER, *files)
    until(lambda: str(files[-1]) in Path(f"/proc/{target.pid}/maps").read_text(), "the mappings")
    limit = 200 + 8 * os.cpu_count()
    words = fleet.agent_command("--flush", "100ms", "--hz", 997, "--pid", target.pid, "--match", other.name)
    agent = lab.start("prlimit", f"--nofile={limit}", *words)
    until(lambda: f"files of user {USER} have their share of descriptors" in agent.log(), "the bound")
    assert_others_are_served(lab, fleet, other)


def claim_symbols(path, count):
    """Makes the symbol table reach far past its end, into a hole."""
    data = bytearray(path.read_bytes())
    (table,), (sections,) = struct.unpack_from("<Q", data, 0x28), struct.unpack_from("<H", data, 0x3c)
    header = next(at for at in range(table, table + 64 * sections, 64) if data[at + 4:at + 8] == b"\2\0\0\0")
    offset, size = struct.unpack_from("<QQ", data, header + 24)
    data += bytes(-len(data) % 8)
    struct.pack_into("<QQ", data, header + 24, len(data), 24 * count)
    path.write_bytes(data + data[offset:offset + size])
    os.truncate(path, len(data) + 24 * count)


def test_huge_symbol_tables_of_one_user_leave_memory_for_others(lab, fleet):
    folder, other = home(lab), lab.copy("burner")
    agent = fleet.agent("--match", f"*{other.name}")
    for prefix, function in [("a", "burn_half"), ("b", "+0x")]:
        program = own_copy(TARGETS / "burner", folder / f"{prefix}{other.name}")
        claim_symbols(program, 4_000_000)
        target = lab.start(*NOBODY, program, "split")
        fleet.await_samples(50, "--service", program.name)
        target.send_signal(signal.SIGSTOP)
        assert any(function in name for name in fleet.functions("--service", program.name))
    assert "burn_half" not in fleet.functions("--service", program.name)
    assert f"files of user {USER} have their share of the memory for symbols" in agent.log()
    assert_others_are_served(lab, fleet, other)
