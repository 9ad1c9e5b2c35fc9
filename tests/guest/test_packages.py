"""The Debian packages under real dpkg and systemd. The tests are one host's life, so they run in this order."""

import os
import shlex
import shutil
from pathlib import Path

import harness
import pytest
from debian import SLOW_PATIENCE, DebianGuest, relations, write
from dotnet import ENVIRONMENT
from furniture import add_dotnet, add_python
from harness import BIN, ROOT, TARGETS, Aggregator, Lab, names, require, until

AGENT, AGGREGATOR = "fleetstack-agent", "fleetstack-aggregator"
# Under emulation on a busy machine, a TLS handshake outlasts its timeout.
SERVER = "tcp://127.0.0.1:7411"
DATA, STATE = "/var/lib/fleetstack/aggregator", "/var/lib/fleetstack/agent"
ENROL = f"{AGENT} enrol --server {SERVER} --token-file {DATA}/agent.token"
BEFORE = ["/var/tmp/core.%p", "0", "0"]
# As a hardened service runs: its /tmp and its network are its own.
CONFINED = "-p User=nobody -p PrivateTmp=yes -p PrivateNetwork=yes"
FILES = {
    "etc/fleetstack/aggregator.conf": (ROOT / "deploy/systemd/aggregator.conf").read_text() +
    "webhook = http://127.0.0.1/hook",
    "var/www/index.html": "\n".join(map(str, range(3000))),
    "etc/nginx.conf": """daemon off; user www-data nogroup; pid /run/nginx.pid; events {}
                         http { access_log off; gzip on; gzip_types *;
                                server { listen 127.0.0.1:80; root /var/www;
                                         location /hook { access_log /var/log/hook; return 204; } } }""",
    "etc/systemd/system/nginx.service": "[Service]\nExecStart=/usr/bin/nginx -c /etc/nginx.conf -e stderr",
    "etc/systemd/system/shop.service": """[Unit]
                                          StartLimitIntervalSec=1h
                                          StartLimitBurst=3
                                          [Service]
                                          User=www-data
                                          Restart=always
                                          ExecStart=/bin/sh -c 'sleep 0.01; exec crasher checkout'""",
}


class PackagedFleet(Aggregator):
    def __init__(self, guest):
        self.guest = guest

    def cli(self, *arguments, role="operator"):
        return self.guest.run(f"fleetstack {shlex.join(map(str, arguments))} --server {SERVER} "
                              f"--timeout {SLOW_PATIENCE}s --token-file {DATA}/{role}.token")

    def await_crash(self, service):
        (crash,) = until(lambda: self.crashes("--service", service), f"a crash of {service}")
        return self.query("crash", crash["id"])["latest"]


def build_packages(lab, version):
    result = lab.run(ROOT / "deploy/debian/build", "--from", BIN.parent, "--output", lab.dir / version, "--version",
                     version, env={"DPKG_DEB_COMPRESSOR_TYPE": "none"})
    assert (result.returncode, result.stderr) == (0, "")
    return list(map(Path, result.stdout.splitlines()))


@pytest.fixture(scope="module")
def booted():
    require(shutil.which("dpkg-shlibdeps") and os.environ.get("NGINX"), "needs dpkg-dev and NGINX; run tests/run")
    lab = Lab()

    def furnish(root):
        for version in "12":
            shutil.copytree(lab.dir / version, root / "root" / version)
        for program in [os.environ["NGINX"], *(TARGETS / name for name in ["crasher", "jitter", "waiter"])]:
            shutil.copy(program, root / "usr/bin")
        (root / "var/lib/nginx").mkdir()
        add_python(root)
        add_dotnet(root, [10], "Hoard")
        write(root, FILES)

    try:
        packages = build_packages(lab, "1") + build_packages(lab, "2")
        depends = [lab.run("dpkg-deb", "--field", package, "Depends").stdout.strip() for package in packages]
        yield DebianGuest(lab, relations(", ".join([*depends, "wrk, libcrypt1, libpcre2-8-0, libexpat1"])), furnish)
    finally:
        lab.close()


@pytest.fixture
def guest(booted, request, monkeypatch):
    monkeypatch.setattr(harness, "PATIENCE", SLOW_PATIENCE)
    failures = request.session.testsfailed
    yield booted
    if request.session.testsfailed > failures:
        print(booted.run("journalctl -n 25 -o cat _TRANSPORT=stdout + _PID=1").stdout)


@pytest.fixture
def fleet(guest):
    return PackagedFleet(guest)


def run_service(guest, name, command, options=CONFINED):
    """Its standard input is the FIFO /run/NAME, which stays open."""
    guest.sh(f"""mkfifo /run/{name}; sleep 1h <>/run/{name} >/dev/null 2>&1 &
                 systemd-run --unit {name} -p StandardInput=file:/run/{name} {options} {command}""")


def test_installing_starts_the_aggregator_as_its_own_user_and_leaves_the_host_alone(guest):
    guest.sh(f"sysctl -qw kernel.core_pattern={BEFORE[0]}")
    assert "fleetstack-agent enrol" in guest.sh("dpkg -i --force-confold /root/1/*.deb")
    assert guest.sysctls() == BEFORE
    assert guest.show(AGENT, "ActiveState", "UnitFileState") == ["inactive", "disabled"]
    state, enabled, pid = guest.show(AGGREGATOR, "ActiveState", "UnitFileState", "MainPID")
    assert (state, enabled) == ("active", "enabled")
    assert guest.sh(f"stat -c '%U %G %a' /proc/{pid} {DATA} /etc/fleetstack/aggregator.conf").splitlines() == [
        "fleetstack fleetstack 555", "fleetstack fleetstack 700", "root fleetstack 640"]


def test_an_enrolment_that_cannot_work_changes_nothing(guest):
    guest.sh("echo nonsense >/root/wrong.token")
    for command, status, reason in [
        (ENROL.replace("7411", "7412"), 1, "cannot reach"),
        (ENROL.replace("agent.token", "reader.token"), 1, "reader"),
        (ENROL.replace(f"{DATA}/agent.token", "/root/wrong.token"), 1, "does not know this token"),
        (f"chroot --userspec=65534 / {ENROL}", 1, "run this as root"),
        (f"{AGENT} enrol --server {SERVER}", 2, "--token-file"),
    ]:
        result = guest.run(command)
        assert (result.returncode, result.stdout) == (status, "") and reason in result.stderr, result
    assert (guest.sh("find /etc/fleetstack -name 'agent*'"), guest.sysctls()) == ("", BEFORE)


def test_after_enrolling_a_web_server_is_in_top_and_a_service_that_crashes_at_once_gives_one_alert(guest, fleet):
    guest.sh("systemctl start nginx")
    said = guest.sh(ENROL)
    for deed in ["accepts the token", "Wrote /etc/fleetstack/agent.token", "Wrote /etc/fleetstack/agent.conf",
                 "Selected --all", "The core handler is installed", "Set kernel.core_pattern", "Enabled", "Started"]:
        assert deed in said
    assert guest.sh("stat -c %a /etc/fleetstack/agent.token") == "600"
    assert guest.show(AGENT, "ActiveState", "UnitFileState") == ["active", "enabled"]

    guest.sh("systemctl start shop")
    assert [crash["count"] for crash in fleet.await_crashes(3)] == [3]
    assert names(fleet.await_crash("shop")["threads"][0]["frames"])[0] == "write_price"
    run_service(guest, "load", "wrk -t1 -c2 -d1h -H 'Accept-Encoding: gzip' http://127.0.0.1:80/index.html", "")
    fleet.await_function("ngx_process_events_and_timers", "--service", "nginx")
    guest.sh("systemctl stop load")
    guest.await_success("test -s /var/log/hook")
    assert [alert["type"] for alert in fleet.query("alerts")["alerts"]] == ["crash.new"]
    assert len(guest.sh("cat /var/log/hook").splitlines()) == 1


def test_a_reload_applies_good_settings_and_refuses_bad_ones_and_enrolling_again_keeps_both(guest):
    before = guest.show(AGENT, "MainPID"), guest.sysctls()
    lines = ["flush = 2s", "cpu-budget = 0", "allow-inspect = yes", "match = traced", "hurtz = 5"]
    guest.sh(f"printf '%s\\n' {shlex.join(lines)} >>/etc/fleetstack/agent.conf")
    assert guest.run(f"systemctl reload {AGENT}").returncode == 1
    assert "/etc/fleetstack/agent.conf:11: unknown key 'hurtz'" in guest.run(ENROL).stderr
    guest.sh(f"sed -i 's/hurtz = 5/crashes = trace/' /etc/fleetstack/agent.conf; systemctl reload {AGENT}")
    guest.await_success(f"journalctl -u {AGENT} | grep -q 'info reloaded'")
    said = guest.sh(f"cat {DATA}/agent.token | {AGENT} enrol --server {SERVER} --token-file -")
    assert "Wrote" not in said and "is running already" in said
    assert (guest.show(AGENT, "MainPID"), guest.sysctls()) == before


def test_the_sandbox_hides_no_frame_of_the_kernel_a_perf_map_or_python(guest, fleet):
    for name, command, module in [("jitted", "jitter write spin", "[jit]"),
                                  ("script", "python3.11 -IS /bin/seesaw.py", "seesaw.py")]:
        run_service(guest, name, command, f"{CONFINED} -p CPUWeight=10")  # so that the daemons keep up
        until(lambda: module in [row["module"] for row in fleet.functions("--service", name).values()], module)
        guest.sh(f"systemctl stop {name}")
    assert fleet.query("top", "--kernel")["functions"][0]["module"] == "[kernel]"


def test_the_sandbox_lets_the_agent_trace_inspect_read_the_journal_and_see_an_oom_kill(guest, fleet):
    guest.sh("cp /bin/waiter /home/traced")
    run_service(guest, "traced", "/home/traced files /tmp")
    (pid,) = guest.show("traced", "MainPID")
    guest.await_success(f"grep -q 'TracerPid:.[1-9]' /proc/{pid}/status")
    until(lambda: "TCP socket listening at 127.0.0.1" in fleet.cli("threads", "--host", "guest", pid).stdout,
          "its sockets")
    guest.sh(f"kill -ABRT {pid}")
    crash = fleet.await_crash("traced")
    assert (crash["method"], crash["stderr"][-1]) == ("trace", "ready")
    run_service(guest, "glutton", "crasher hoard", "-p MemoryMax=24M")
    assert fleet.await_crash("glutton")["kind"] == "oom-kill"


def test_the_sandbox_lets_the_agent_hear_dotnet_and_read_its_heap(guest, fleet):
    settings = " ".join(f"-E {key}={value}" for key, value in ENVIRONMENT.items())
    run_service(guest, "hoard", "/net10/dotnet exec /net10/app/Hoard.dll 'nodes 1000'", f"{CONFINED} {settings}")
    (pid,) = guest.show("hoard", "MainPID")
    until(lambda: guest.sh("echo charge 1 >/run/hoard") or fleet.query("exceptions")["exceptions"], "a throw")
    types = fleet.query("heap", "stat", "--host", "guest", pid, "--max-pause", "60s", "--limit", "0")["types"]
    assert {row["type"]: row["count"] for row in types}["Shop.Node"] == 1000
    guest.sh("systemctl stop hoard")


def test_both_watchdogs_run_and_neither_daemon_has_had_a_restart_or_a_refusal(guest):
    for unit in [AGENT, AGGREGATOR]:
        started, restarts = guest.show(unit, "WatchdogTimestampMonotonic", "NRestarts")
        assert int(started) > 0 and restarts == "0"
    assert guest.run(f"journalctl -o cat -u {AGENT} | grep -iE 'denied|not permitted|read-only'").stdout == ""


def test_an_upgrade_restarts_both_and_keeps_the_handler_the_spool_the_data_and_the_settings(guest, fleet):
    old = guest.show(AGENT, "MainPID")
    kept = guest.sysctls(), guest.sh("cat /etc/fleetstack/*")
    guest.sh(f"systemctl stop {AGGREGATOR}")
    run_service(guest, "early", "crasher restock")
    guest.await_success(f"ls {STATE}/spool/*.crash")
    guest.sh("dpkg --unpack /root/2/*.deb")
    run_service(guest, "midway", "crasher divide")
    guest.sh("dpkg --configure -a")
    assert (guest.sysctls(), guest.sh("cat /etc/fleetstack/*")) == kept
    new = guest.show(AGENT, "MainPID")
    assert new != old and guest.sh(f"readlink /proc/{new[0]}/exe") == f"/usr/bin/{AGENT}"
    for service in ["shop", "early", "midway"]:
        fleet.await_crash(service)


def test_removing_restores_the_pattern_installing_again_resumes_and_purging_spares_the_data(guest):
    enrolled = guest.sysctls()
    assert "Restored kernel.core_pattern" in guest.sh(f"dpkg -r {AGENT}")
    assert (guest.sysctls(), guest.sh("ls /etc/sysctl.d")) == (BEFORE, "")
    assert guest.run(f"pidof {AGENT}").stdout == ""

    guest.sh(f"dpkg -i /root/2/{AGENT}_*")
    assert (guest.sysctls(), guest.show(AGENT, "ActiveState")) == (enrolled, ["active"])

    guest.sh(f"dpkg -P {AGENT} {AGGREGATOR} fleetstack")
    assert guest.sysctls() == BEFORE
    left = guest.sh("find /etc /usr /var -name '*fleetstack*'").splitlines()
    assert [path for path in left if not path.startswith(DATA)] == ["/var/lib/fleetstack"]
    assert f"{DATA}/fleetstack.db" in left
    assert guest.sh("ls /var/lib/fleetstack") == "aggregator"
    assert guest.run("ps -o comm | grep fleetstack").stdout == ""


def test_installing_over_a_store_starts_nothing_that_would_thin_it(guest):
    assert "would thin its old data" in guest.sh(f"dpkg -i /root/1/{AGGREGATOR}_*")
    guest.sh(f"dpkg -i /root/2/{AGGREGATOR}_*")
    assert guest.show(AGGREGATOR, "ActiveState", "UnitFileState") == ["inactive", "disabled"]
