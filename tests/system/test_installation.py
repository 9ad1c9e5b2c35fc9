"""`cmake --install` from a fresh clone."""

import json
import os
import shutil
import subprocess

import harness
from harness import ROOT, TARGETS, names, require, until

PROGRAMS = ["fleetstack", "fleetstack-agent", "fleetstack-aggregator"]


def run(*words, **options):
    """Without the lab's patience, which a build on a busy machine outlasts."""
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def publish(lab):
    """A repository with the files as they are now, committed or not."""
    origin = lab.new_path("origin")
    git = ["git", "--git-dir", origin, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", "init", "--bare", origin, env=lab.env | {"PATH": os.defpath})
    for words in [["add", "--all"], ["commit", "--message", "all"]]:
        run(*git, *words, cwd=ROOT, env=lab.env | {"PATH": os.defpath})
    return origin


def test_installed_programs_do_the_main_job_with_the_checkout_deleted(lab, monkeypatch):
    require(shutil.which("git") and shutil.which("man"), "needs git and man; run tests/run")
    origin, checkout, prefix = publish(lab), lab.new_path("checkout"), lab.new_path("any prefix")
    run("git", "clone", f"file://{origin}", checkout)
    # Unoptimised, as that takes a fraction of the time.
    run("cmake", "-S", ".", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_C_FLAGS_DEBUG=-O0", cwd=checkout)
    run("cmake", "--build", "build", "-j", os.cpu_count(), cwd=checkout)
    run("cmake", "--install", "build", "--prefix", prefix, cwd=checkout)
    shutil.rmtree(checkout)
    shutil.rmtree(origin)

    assert sorted(os.listdir(prefix / "bin")) == PROGRAMS
    for program in PROGRAMS:
        assert "--help" in lab.run("man", "-M", prefix / "share/man", program).stdout
    unit = (prefix / "lib/systemd/system/fleetstack-agent.service").read_text()
    assert f'\nExecStart="{prefix}/bin/fleetstack-agent" --config' in unit and "/usr/bin/" not in unit

    monkeypatch.setattr(harness, "BIN", prefix / "bin")
    webhook = lab.webhook()
    fleet = lab.aggregator("--webhook", webhook.url, scheme="tls+tcp")
    burner = lab.start(TARGETS / "burner", "split")
    fleet.attach(burner.pid, detailed=True)
    fleet.await_function("burn_half")
    fleet.watch(TARGETS / "crasher", "restock")
    assert until(lambda: webhook.calls, "the alert")[0]["data"]["title"] == "segfault in write_stock"
    fleet.text("flame", "-o", lab.dir / "flame.html")
    assert "burn_half" in (lab.dir / "flame.html").read_text()
    listing = json.loads(lab.run(prefix / "bin/fleetstack", "threads", burner.pid, "--json").stdout)
    assert "main" in names(listing["threads"][0]["frames"])
