"""Later data is refused untouched, a migration is all or nothing, and earlier programs are understood."""

import itertools
import json
import re
import shutil
import socket
import sqlite3
import struct
from contextlib import closing

import pytest
from harness import BIN, PATIENCE, ROOT, names, require
from made_profiles import MILLISECOND, deliver, field, message, spool_file
from test_released import ALL_TIME, SYMBOLS_V1, V1, V2, V4, V5, open_store, unpack

AGGREGATOR = BIN / "fleetstack-aggregator"
RELEASED = V1.parent


def contents(folder):
    """SQLite's -shm file is only an index of its log."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".db-shm"}


def assert_refused(result, words):
    assert result.returncode == 1 and words in result.stderr.splitlines()[-1], result.stderr


def make_later(file, offset=7):
    content = bytearray(file.read_bytes())
    content[offset] += 1
    file.write_bytes(content)


def read_store(data):
    with closing(sqlite3.connect(data / "fleetstack.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return store.execute("PRAGMA user_version").fetchone()[0], list(store.iterdump())


def test_each_earlier_version_of_the_store_has_a_fixture(lab, fleet):
    present, _ = read_store(fleet.data)
    assert f"| Store | {present} |" in (ROOT / "docs/formats.md").read_text()
    for version in range(1, present):
        assert read_store(unpack(RELEASED / f"v{version}", lab.new_path("data")))[0] == version


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_later_store_is_refused_untouched(lab, fleet, was_killed):
    deliver(fleet, {("main",): 1})
    with closing(sqlite3.connect(fleet.data / "fleetstack.db")) as store:
        store.execute("PRAGMA user_version = 99")
    (fleet.kill if was_killed else fleet.process.stop)()
    before = contents(fleet.data)
    assert bool(before[fleet.data / "fleetstack.db-wal"]) == was_killed
    for command in ("--listen", fleet.url), ("backup", lab.new_path("backup")):
        assert_refused(lab.run(AGGREGATOR, *command, "--data-dir", fleet.data), "schema version 99")
        assert contents(fleet.data) == before


@pytest.mark.parametrize("suffix", ["", ".new"])
def test_later_symbols_are_refused_untouched(lab, fleet, suffix):
    fleet.process.stop()
    (file,) = SYMBOLS_V1.glob("symbols/*")
    make_later(shutil.copyfile(file, fleet.data / f"symbols/{file.name}{suffix}"))
    before = contents(fleet.data / "symbols")
    result = lab.run(AGGREGATOR, "--listen", fleet.url, "--data-dir", fleet.data)
    assert_refused(result, f"{file.name}{suffix} has format 2")
    assert contents(fleet.data / "symbols") == before


def test_a_later_spool_stays_whole_even_past_the_limit(lab, fleet):
    state = shutil.copytree(V2 / "state", lab.new_path("state"))
    later = [*state.glob("spool/*"), *state.glob("inbox/*")]
    for file in later:
        file.write_bytes(file.read_bytes() + bytes(1 << 20))
        make_later(file)
    for file in state.glob("storms/" + "?" * 32):
        make_later(file, 16 + 7)
    before = {path.name: path.read_bytes() for path in [*later, *state.glob("storms/7a9c*")]}
    (state / "spool/1-00-1.profile").write_bytes(
        spool_file(bytes(16), 1, [(("main",), 5)], "web-1", message("shop"), MILLISECOND))

    result = lab.run(*fleet.agent_command("--drain", "--spool-limit", "1M", state=state))
    assert result.returncode == 1 and "it has format 2, and this agent reads 1; fix: upgrade" in result.stderr
    assert before.items() <= {path.name: content for path, content in contents(state).items()}.items()
    assert (fleet.coverage()["samples"], fleet.crashes(*ALL_TIME)) == (5, [])
    assert not any(fleet.query("hosts")["hosts"][0]["dropped"].values())


def test_a_later_record_of_the_core_handler_is_refused_untouched(lab):
    require(lab.run("unshare", "-m", "true").returncode == 0, "needs a mount namespace")
    etc = lab.new_path("etc")
    (etc / "fleetstack").mkdir(parents=True)
    (etc / "fleetstack/core-handler.json").write_text(json.dumps({"version": 2}))
    before = contents(etc)
    script = 'mount --bind "$0" /etc && exec "$@"'
    result = lab.run("unshare", "-m", "sh", "-c", script, etc, BIN / "fleetstack-agent", "core-handler", "status")
    assert_refused(result, "has format 2")
    assert contents(etc) == before


@pytest.mark.parametrize("version", [V1, V5], ids=["v1", "v5"])
@pytest.mark.parametrize("fault", ["signal=KILL:when={}", "error=ENOSPC:when={}+"], ids=["killed", "full"])
def test_a_migration_that_is_cut_short_leaves_one_version_whole(lab, version, fault):
    def migrate(*prefix):
        data = unpack(version, lab.new_path("data"))
        (data / "authority.pem").write_text("")  # ends the start just after the migration
        result = lab.run(*prefix, AGGREGATOR, "--data-dir", data, "--listen", f"ipc://{data}/socket",
                         env={"ASAN_OPTIONS": "detect_leaks=0"})
        return read_store(data), result

    trace = lab.new_path("trace")
    old, (new, _) = read_store(unpack(version, lab.new_path("data"))), migrate("strace", "-o", trace, "-e", "pwrite64")
    writes, outcomes = trace.read_text().count("pwrite64("), []
    for write in [*range(1, writes, writes // 6), writes]:
        store, result = migrate("strace", "-o", trace, "-e", "inject=pwrite64:" + fault.format(write))
        assert store in (old, new)
        assert store == new or "KILL" in fault or "has room" in result.stderr
        outcomes.append(store == new)
    assert [is_new for is_new, _ in itertools.groupby(outcomes)] == [False, True]


def call(fleet, requests):
    """Sends packed Requests as nng's REQ does, and returns the packed Responses."""
    host, port = re.match(r"tcp://(.*):(\d+)", fleet.url).groups()
    with socket.create_connection((host, int(port)), PATIENCE) as connection, connection.makefile("rb") as stream:
        connection.sendall(b"\0SP\0\0\x30\0\0")
        stream.read(8)
        responses = []
        for number, request in enumerate(requests):
            connection.sendall(struct.pack(">QI", len(request) + 4, 1 << 31 | number) + request)
            responses.append(stream.read(*struct.unpack(">Q", stream.read(8)))[4:])
        return responses


def recorded():
    """What the agent and the CLI of the first release sent, with the tokens of v4/. A field's last value counts."""
    return [path.read_bytes() + field(4, 1000 * PATIENCE) for path in sorted(RELEASED.glob("requests-v1/*"))]


def has_failed(response):
    return response[2:3] == field(2, 0)[:1]


def test_the_requests_of_the_first_release(lab):
    """The figures are those that its own aggregator gave."""
    fleet = open_store(lab, V4)
    for _ in "sent", "sent again":
        assert not list(filter(has_failed, call(fleet, recorded())))
        old = ("--host", "old-1", "--service", "shop", "--release", "0.1")
        assert fleet.coverage(*old)["samples"] == 416
        assert fleet.functions(*old)["burn_half"]["self_samples"] == 201
        (crash,) = fleet.crashes(*old)
        assert (crash["id"], crash["count"]) == ("9b012e989257822f", 1)
        assert names(fleet.query("crash", crash["id"], *old)["latest"]["threads"][0]["frames"])[0] == "write_price"
        assert sum(site["count"] for site in fleet.query("exceptions", *old)["exceptions"]) == 369


def test_a_later_protocol_is_refused_and_stores_nothing(lab):
    fleet = open_store(lab, V4)
    for response in call(fleet, [request + field(1, 2) for request in recorded()]):
        assert has_failed(response) and b"speaks protocol 2, and the aggregator 1; fix: upgrade" in response
    assert [host["name"] for host in fleet.query("hosts")["hosts"]] == ["web-1"]
