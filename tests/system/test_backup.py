"""A backup of a running aggregator, and its restore."""

import resource
import shutil
import sqlite3
from contextlib import closing

from clerks import assert_refused
from harness import BIN, TARGETS
from made_profiles import deliver
from stripping import Build, alerts, crash, report, upload

AGGREGATOR = BIN / "fleetstack-aggregator"


def back_up(fleet, destination, prefix=(), **options):
    return fleet.lab.run(*prefix, AGGREGATOR, "backup", destination, "--data-dir", fleet.data, **options)


def restore(fleet, backup):
    """As docs/storage.md says."""
    fleet.kill()
    fleet.data.rename(fleet.lab.new_path("lost"))
    shutil.copytree(backup, fleet.data)
    fleet.start()


def test_a_backup_under_ingestion_restores_all_and_running_agents_go_on(lab):
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url, scheme="tls+tcp")
    build = Build(lab)
    upload(fleet, build.debug)
    (known,) = crash(fleet, build.stripped)
    assert fleet.cli("threads", 1, "--host", "web-9").returncode == 1  # is audited
    busy = fleet.agent("--pid", lab.start(build.stripped).pid, "--service", "busy")
    fleet.await_samples(50, "--service", "busy")
    earlier, backup = fleet.coverage("--service", "busy")["samples"], lab.new_path("backup")

    assert back_up(fleet, f"{backup}/").returncode == 0
    assert {path.stat().st_mode & 0o777 for path in [backup, *backup.rglob("*")]} == {0o700, 0o600}
    for name in "authority.pem", "agent.token", "reader.token", "operator.token", "audit.jsonl":
        assert (backup / name).read_bytes() == (fleet.data / name).read_bytes()
    with closing(sqlite3.connect(backup / "fleetstack.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    # This agent will believe that the aggregator knows stacks which the backup does not have.
    fleet.agent("--pid", lab.start(TARGETS / "burner", "split", 1000).pid, "--service", "later")
    fleet.await_function("burn_half", "--service", "later")
    deliver(fleet, {("main", "lost"): 1}, service="gone")
    restore(fleet, backup)
    assert fleet.coverage("--service", "gone")["samples"] == 0
    restored = fleet.coverage("--service", "busy")["samples"]
    assert restored >= earlier
    fleet.await_samples(restored + 50, "--service", "busy")
    fleet.await_function("burn_half", "--service", "later")
    assert busy.stop() == 0
    (again,) = crash(fleet, build.stripped)
    assert (again["id"], again["count"], alerts(fleet).count("crash.new")) == (known["id"], 2, 1)
    assert report(fleet, known["id"])[0]["function"] == "write_price"


def test_a_backup_has_what_a_killed_aggregator_left_in_its_log(lab, fleet):
    deliver(fleet, {("main", "work"): 7})
    fleet.kill()
    backup = lab.new_path("backup")
    assert back_up(fleet, backup).returncode == 0
    assert [file.name for file in backup.glob("*.db*")] == ["fleetstack.db"]
    restore(fleet, backup)
    assert fleet.coverage()["samples"] == 7


def test_a_backup_that_fails_or_is_killed_never_has_its_name(lab, fleet):
    folder = lab.new_path("backups")
    folder.mkdir()
    result = back_up(fleet, folder / "a", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (65536,) * 2))
    assert_refused(result, "room for the backup")
    assert not list(folder.iterdir())
    killer = ("strace", "-o", "/dev/null", "-e", "inject=sendfile:signal=KILL:when=3")
    assert back_up(fleet, folder / "a", killer).returncode != 0
    assert [path.name[:10] for path in folder.iterdir()] == ["a.partial-"]


def test_a_backup_replaces_nothing_and_makes_up_no_store(lab, fleet):
    assert_refused(back_up(fleet, lab.dir), "exists already", status=2)
    assert_refused(lab.run(AGGREGATOR, "backup"), "needs a destination", status=2)
    assert_refused(back_up(fleet, lab.dir / "no/such"), "that you can write to")
    empty = lab.new_path("empty")
    empty.mkdir()
    assert_refused(lab.run(AGGREGATOR, "backup", empty / "copy", "--data-dir", empty), "--data-dir or --config")
    assert not list(empty.iterdir())


def test_a_damaged_store_is_not_backed_up_and_a_lost_one_is_told_of(lab, fleet):
    deliver(fleet, {("main", "work"): 7})
    fleet.process.stop()
    assert "store_new" not in fleet.process.log()
    path, backup = fleet.data / "fleetstack.db", lab.new_path("backup")
    with closing(sqlite3.connect(path)) as store:
        ((page, size),) = store.execute("SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size"
                                        " WHERE name = 'samples'")
    with open(path, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    assert_refused(back_up(fleet, backup), "damaged")
    assert not backup.exists()
    path.write_bytes(b"")
    fleet.start()
    assert "had no store" in fleet.process.log()
