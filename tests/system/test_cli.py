"""What the three programs print, accept and refuse."""

import re
import socket

import pytest
from harness import TARGETS, free_port, suspend, until
from terminal import AGENT, AGGREGATOR, CLI, columns, server_variables, shown

RFC_3339 = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


@pytest.fixture
def busy(fleet):
    """Two hosts that have sampled and crashed, and differ in everything."""
    for host, service, release, zone, burner, bug in [("web-1", "shop", "1.0", "eu", "burner", "checkout"),
                                                      ("db-1", "ledger", "2.0", "us", "burner-renamed", "restock")]:
        options = ["--host-name", host, "--service", service, "--release", release, "--label", f"zone={zone}"]
        fleet.watch("sh", "-c", f"{TARGETS / burner} split 0.15; {TARGETS / 'crasher'} {bug}", options=options)
    return fleet


def assert_one_line(result, status, words):
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.count("\n") == 1 and words in result.stderr


def test_json_has_the_documented_shapes(busy):
    coverage = {"hosts", "samples", "cpu_seconds", "unsampled_seconds", "lost", "truncated", "unnamed", "late"}
    signature = {"id", "title", "kind", "state", "count", "hosts", "services", "first_seen", "last_seen"}
    top, stacks, host = busy.query("top"), busy.query("stacks"), busy.query("hosts")["hosts"][0]
    crash = busy.query("crash", busy.crashes()[0]["id"])
    thread = crash["latest"]["threads"][0]
    assert set(top["coverage"]) >= coverage and stacks["coverage"] == top["coverage"]
    assert set(top["functions"][0]) >= {"function", "module", "self_percent", "total_percent", "hosts"}
    assert set(stacks["stacks"][0]) >= {"percent", "samples", "cpu_seconds", "hosts", "complete", "frames"}
    assert set(host) >= {"name", "online", "last_seen"}
    assert set(busy.crashes()[0]) >= signature and set(crash) >= signature | {"explanation", "latest"}
    assert set(crash["latest"]) >= {"host", "pid", "time", "kind", "signal", "threads"}
    assert set(thread) >= {"tid", "name", "frames", "crashed"}
    assert set(thread["frames"][0]) >= {"function", "module", "runtime", "address", "offset", "sp"}
    for time in [host["last_seen"], crash["first_seen"], crash["latest"]["time"]]:
        assert re.fullmatch(RFC_3339, time)


def test_each_filter_narrows_every_command(busy):
    for narrow in [("--host", "web-*"), ("--service", "sh?p"), ("--release", "1.0"), ("--label", "zone=eu")]:
        assert "burn_half" in busy.functions(*narrow) and "other_half" not in busy.functions(*narrow)
        assert sum(stack["samples"] for stack in busy.stacks(*narrow)) == busy.coverage(*narrow)["samples"]
        assert [crash["title"] for crash in busy.crashes(*narrow)] == ["segfault in write_price"]
        assert [host["name"] for host in busy.query("hosts", *narrow)["hosts"]] == ["web-1"]
    assert busy.coverage("--host", "web-1", "--host", "db-1")["hosts"] == 2

    second = max(crash["first_seen"] for crash in busy.crashes())
    assert [crash["services"] for crash in busy.crashes("--since", second)] == [["ledger"]]
    assert [crash["services"] for crash in busy.crashes("--until", second)] == [["shop"]]


def test_limit_cuts_the_list_and_says_so(busy):
    assert len(busy.query("top", "--limit", "2")["functions"]) == 2
    assert re.search(r"^2 of \d+ functions; --limit 0 shows all", busy.text("top", "--limit", "2"), re.M)
    assert "--limit" not in busy.text("top", "--limit", "0")


def test_a_coverage_line_ends_every_profile(busy):
    samples = busy.coverage()["samples"]
    for command in ["top", "stacks"]:
        assert busy.text(command).splitlines()[-1].startswith(f"Coverage: 2 hosts, {samples:,} samples, ")
        assert busy.text(command, "--host", "none").splitlines()[-1].startswith("Coverage: 0 hosts")


def test_an_empty_answer_says_why(busy, lab):
    for arguments, reason in [
        (["top", "--service", "shp"], "No service matches 'shp'. Known: "),
        (["hosts", "--host", "mail-*"], "No host matches 'mail-*'. Known: db-1, web-1."),
        (["crashes", "--release", "3"], "No release matches '3'. Known: 1.0, 2.0."),
        (["stacks", "--label", "zone=mars"], "No value of the label zone matches 'mars'. Known: eu, us."),
        (["top", "--host", "web-1", "--service", "ledger"], "nothing matches them all"),
        (["top", "--since", "now"], "The latest that match are from"),
        (["crashes", "--until", "1d"], "try a later --until"),
    ]:
        assert reason in busy.text(*arguments)
        assert reason in busy.query(*arguments)["scope"]["empty_reason"]

    idle = lab.aggregator()
    for command in ["hosts", "top", "stacks", "crashes", "exceptions"]:
        assert "No agent has reported yet" in idle.text(command)
    idle.agent("--pid", lab.start("cat").pid, "--crashes", "off", hz=1)
    until(lambda: idle.query("hosts")["hosts"], "the first report")
    assert "Only processes that use CPU are sampled" in idle.text("top")
    assert "crash capture is off" in idle.text("crashes")


def test_a_host_is_online_then_stopped_or_silent(lab, fleet):
    agents = {host: fleet.attach(lab.start("cat").pid, "--host-name", host) for host in ["a", "b", "c"]}

    def states():
        return [(host["state"], host["online"]) for host in fleet.query("hosts")["hosts"]]
    until(lambda: states() == [("online", True)] * 3, "all three")
    agents["b"].stop()
    agents["c"].kill()
    until(lambda: states() == [("online", True), ("stopped", False), ("silent", False)], "each its state")
    assert "(1 gone silent)" in fleet.text("top")


def test_an_agent_that_died_beside_another_is_noted(lab, fleet):
    agents = [fleet.attach(lab.start("cat").pid, "--service", service) for service in ["api", "db"]]
    until(lambda: [set(host["services"]) for host in fleet.query("hosts")["hosts"]] == [{"api", "db"}], "both")
    agents[1].kill()
    until(lambda: "the agent for db went silent" in fleet.text("hosts"), "the note")


def test_listening_never_replaces_a_file(lab):
    path = lab.new_path("notes")
    path.write_text("precious")
    result = lab.run(AGGREGATOR, "--data-dir", lab.new_path("data"), "--listen", f"ipc://{path}")
    assert result.returncode == 2 and "not a socket" in result.stderr and path.read_text() == "precious"


def test_token_files_get_the_certificate_of_a_new_authority(lab):
    fleet = lab.aggregator(scheme="tls+tcp")
    fleet.process.stop()
    (fleet.data / "authority.pem").unlink()
    fleet.start()
    assert fleet.cli("hosts").returncode == 0 and "token_rewritten" in fleet.process.log()


def test_crash_takes_a_unique_prefix(busy):
    wanted = busy.crashes()[0]["id"]
    assert busy.query("crash", wanted[:8].upper())["id"] == wanted
    assert_one_line(busy.cli("crash", "0" * 16), 1, "no crash has an ID that starts with")
    assert_one_line(busy.cli("crash", wanted, "--host", "none"), 1, "no occurrence that the filters match")


def test_check_exits_with_3_when_there_is_a_crash(busy):
    assert busy.cli("crashes", "--new", "--check").returncode == 3
    assert busy.cli("crashes", "--new", "--check", "--release", "3").returncode == 0
    assert busy.cli("crashes", "--new", "--check", "--release", "1.0", "--service", "shop").returncode == 3
    assert_one_line(busy.cli("crashes", "--new", "--check", "--release", "1.0", "--service", "shp"), 1,
                    "No service matches 'shp'. Known: ")


def test_tables_fit_a_terminal(lab, fleet):
    fleet.watch("sh", "-c", f"timeout 0.5 {TARGETS / 'shop'}; {TARGETS / 'shop'} throw")
    for command in ["top", "crashes", "hosts"]:
        output = shown(lab, CLI, command, env=server_variables(fleet))
        assert len(output) > 80 and max(map(columns, output.splitlines())) <= 80


def test_an_unreachable_server_gives_one_line_and_never_hangs(lab, fleet):
    def ask(url, timeout="1s"):
        return lab.run(CLI, "top", "--server", url, "--timeout", timeout, "--token-file", fleet.data / "reader.token")
    assert_one_line(ask(f"tcp://127.0.0.1:{free_port()}", "60s"), 1, "Connection refused; fix: check that")
    assert_one_line(ask(f"ipc://{lab.dir}/none"), 1, "cannot reach")
    assert_one_line(ask(f"tls+{fleet.url}"), 1, "cannot reach")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert_one_line(ask(f"tcp://127.0.0.1:{mute.getsockname()[1]}"), 1, "Timed out")
    suspend(fleet.process.pid)
    assert_one_line(ask(fleet.url), 1, "Timed out")


def test_a_token_works_only_in_its_role_and_on_its_own_aggregator(lab, fleet):
    assert fleet.cli("top", role="operator").returncode == 0
    assert_one_line(fleet.cli("top", role="agent"), 1, "needs the role reader; fix: use reader.token")
    assert_one_line(fleet.cli("top", role="missing"), 1, "No such file")
    (fleet.data / "wrong.token").write_text("wrong\n")
    assert_one_line(fleet.cli("top", role="wrong"), 1, "does not know this token")

    secure = lab.aggregator(scheme="tls+tcp")
    result = lab.run(CLI, "top", "--server", secure.url, "--token-file", fleet.data / "reader.token")
    assert_one_line(result, 1, "did not prove to be this token's aggregator")


def test_secrets_are_private_and_outlive_a_restart(fleet):
    before = {path.name: path.read_bytes() for path in fleet.data.glob("*.token")}
    assert sorted(before) == ["agent.token", "operator.token", "reader.token"]
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in fleet.data.iterdir()} == {
        (False, 0o600), (True, 0o700)}
    assert fleet.process.stop() == 0
    assert before["agent.token"].split()[0] not in (fleet.data / "fleetstack.db").read_bytes()
    fleet.start()
    assert {path.name: path.read_bytes() for path in fleet.data.glob("*.token")} == before


def test_the_server_comes_from_a_flag_then_the_environment_then_the_config_file(lab, fleet):
    token, nowhere = fleet.data / "reader.token", f"tcp://127.0.0.1:{free_port()}"
    config = lab.dir / ".config/fleetstack/config"
    config.parent.mkdir(parents=True)
    config.write_text(f"server = {fleet.url}\ntoken-file = {token}\n")
    assert lab.run(CLI, "hosts").returncode == 0
    assert_one_line(lab.run(CLI, "hosts", env={"FLEETSTACK_SERVER": nowhere}), 1, nowhere)
    assert lab.run(CLI, "--server", fleet.url, "hosts", env={"FLEETSTACK_SERVER": nowhere}).returncode == 0
    config.unlink()
    variables = {"FLEETSTACK_SERVER": fleet.url, "FLEETSTACK_TOKEN_FILE": str(token)}
    assert lab.run(CLI, "hosts", env=variables).returncode == 0


@pytest.mark.parametrize("command, words", [
    ([CLI, "tpo"], "did you mean top?"),
    ([CLI, "top", "--servise", "x"], "did you mean --service?"),
    ([CLI, "top", "--since", "5"], "'5' is not a time"),
    ([CLI, "top", "--limit", "-1"], "not a whole number"),
    ([CLI, "top", "nginx"], "unexpected argument 'nginx'"),
    ([CLI, "top", "--label", "zone"], "write KEY=VALUE"),
    ([CLI, "crash"], "ID is missing"),
    ([CLI, "note", "3f9a"], "TEXT is missing"),
    ([CLI, "mute", "3f9a", "--for", "5"], "'5' is not a duration"),
    ([CLI, "resolve", "3f9a", "--service", "shop"], "unknown option --service"),
    ([CLI, "baseline"], "--for is missing"),
    ([CLI, "alerts", "tset"], "unexpected argument 'tset'"),
    ([CLI, "top", "-json"], "unknown option -json (did you mean --json?)"),
    ([CLI, "top", "--server", "localhost"], "write tcp://HOST:PORT"),
    ([AGENT], "nothing to watch"),
    ([AGENT, "--pid", "1 2"], "one number for each --pid"),
    ([AGENT, "--hz", "0"], "choose from 1 to 20000"),
    ([AGENT, "--flush", "10"], "'10' is not a duration"),
    ([AGENT, "nginx"], "put -- before a command"),
    ([AGENT, "--", "true"], "no token"),
    ([AGENT, "--check-config", "--server", "tcp://example.invalid:7411"], "unencrypted"),
    ([AGGREGATOR, "--check-config", "--listen", "tcp://0.0.0.0:7411"], "use tls+tcp://"),
    ([AGGREGATOR, "--check-config", "--webhook", "file:///etc/passwd"], "not an HTTP URL"),
    ([AGGREGATOR, "--check-config", "--slack", "http://127.0.0.1/ shop"], "only ' service=GLOB,GLOB' may follow"),
    ([AGGREGATOR, "--check-config", "--slack", "http://127.0.0.1/ service=a,"], "list of services is malformed"),
    ([AGGREGATOR, "--check-config", "--pagerduty", "short"], "not a routing key of 32 characters"),
], ids=lambda value: " ".join(map(str, value[1:])) if isinstance(value, list) else "")
def test_wrong_usage_gives_one_line_and_exit_2(lab, command, words):
    assert_one_line(lab.run(*command), 2, words)


def test_a_reversed_range_is_refused(fleet):
    assert_one_line(fleet.cli("top", "--since", "1h", "--until", "2h"), 2, "the range is reversed")
    assert_one_line(fleet.cli("top", "--since", "1h", "--until", "2020-01-01T00:00Z"), 2, "is not before --until")
    assert_one_line(fleet.cli("top", "--since", "2099-01-01T00:00Z"), 2, "is in the future")


def test_check_config_starts_nothing(lab):
    for program, option in [(AGENT, "--state-dir"), (AGGREGATOR, "--data-dir")]:
        assert lab.run(program, option, lab.dir / "unused", "--check-config").returncode == 0
    assert not (lab.dir / "unused").exists()


def test_check_start_wants_a_token_and_something_to_watch(lab, fleet):
    token = ("--token-file", fleet.data / "agent.token")
    assert_one_line(lab.run(AGENT, "--check-start", *token), 2, "nothing to watch")
    assert_one_line(lab.run(AGENT, "--check-start", "--match", "nothing"), 2, "no token")
    assert lab.run(AGENT, "--check-start", "--match", "nothing", *token).stdout == "The settings are valid.\n"
