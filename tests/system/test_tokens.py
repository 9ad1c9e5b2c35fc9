"""Who may call: roles, tokens that are created and revoked, and tokens that are bound to a host."""

import hashlib
import os
import shutil
import signal

import pytest
from clerks import Operator, assert_refused, await_log, hire, inspectors_of
from harness import BIN, TARGETS, suspend, until
from raw_rpc import DENIED, OK, UNAUTHENTICATED, Caller, all_methods, secret_in, unpack

CRASHER = TARGETS / "crasher"
# A service or a method that fits no row fails the walk: say here who may call it.
MAY_CALL = {
    "Ingest": {"agent"},
    "Query": {"reader", "operator"},
    "Control": {"operator"},
    "Access": {"operator"},
    "Upload": {"operator"},
    "Relay/Start": {"operator"},
    "Relay/Follow": {"operator"},
    "Relay/Await": {"agent"},
    "Relay/Post": {"agent"},
}


@pytest.fixture
def operator(fleet):
    return Operator(fleet)


def create(operator, name, role, *options):
    """Its file is beside the first three, so that `name` can be given wherever a role is."""
    token = operator.ask("token", "create", "--role", role, "--name", name, *options,
                         "-o", operator.fleet.data / f"{name}.token")
    return {**token, "secret": secret_in(operator.fleet.data / f"{name}.token")}


def start_agent(fleet, token_file, *arguments, state=None):
    return fleet.lab.start(BIN / "fleetstack-agent", "--server", fleet.url, "--token-file", token_file, "--flush",
                           "100ms", "--state-dir", state or fleet.lab.new_path("state"), "-v", *arguments)


def test_every_method_with_every_role_a_revoked_token_and_none(fleet, operator):
    tokens = {role: secret_in(fleet.data / f"{role}.token") for role in ["agent", "reader", "operator"]}
    strangers = ["", "unknown", hashlib.sha256(tokens["operator"].encode()).hexdigest(), tokens["operator"][:-1]]
    for role in tokens:
        strangers.append(create(operator, f"old-{role}", role)["secret"])
        operator.ask("token", "revoke", f"old-{role}")
    methods = all_methods()
    assert len(methods) > 30
    with Caller(fleet, "") as caller:
        for method in methods:
            allowed = MAY_CALL.get(method) or MAY_CALL[method.partition("/")[0]]
            for role, caller.token in tokens.items():
                status, text = caller.call(method, {})
                assert status != UNAUTHENTICATED and "has no method" not in text, (method, role, text)
                assert (status != DENIED) == (role in allowed), (method, role, text)
            for caller.token in strangers:
                assert caller.call(method, {})[0] == UNAUTHENTICATED, (method, caller.token)


def test_a_token_is_created_listed_audited_and_revoked_and_never_stored(lab, fleet, operator):
    token = create(operator, "bob", "reader")
    assert (fleet.data / "bob.token").stat().st_mode & 0o777 == 0o600
    assert token["id"] == hashlib.sha256(token["secret"].encode()).hexdigest()[:12] and "token_file" not in token
    printed = operator.run("token", "create", "--role", "agent", "--host", "web-1")
    assert printed.stdout.partition("\n")[2] == (fleet.data / "agent.token").read_text().partition("\n")[2]
    tokens = operator.ask("token", "list")["tokens"]
    assert [(row["name"], row["role"], row.get("host")) for row in tokens[2:]] == [
        ("operator", "operator", None), ("bob", "reader", None), (f"agent-{tokens[4]['id']}", "agent", "web-1")]
    assert operator.run("token").stdout.splitlines()[4].split()[:4] == [token["id"], "bob", "reader", "-"]

    assert fleet.cli("hosts", role="bob").returncode == 0
    assert_refused(operator.run("token", "revoke", "reader", role="bob"), "needs the role operator")
    revoked = operator.ask("token", "revoke", token["id"])
    assert_refused(fleet.cli("hosts", role="bob"), "(bob) was revoked at")
    assert operator.ask("token", "revoke", "bob") == revoked
    assert len(operator.ask("token", "list")["tokens"]) == 4
    assert operator.ask("token", "list", "--all")["tokens"][3] == revoked
    assert [(line["user"], line["token"], line["what"], line["outcome"], line.get("subject", {}).get("id"))
            for line in operator.audit() if "host" not in line.get("subject", {})] == [
        ("ada", "operator", "token create", "started", token["id"]),
        ("ada", "operator", "token create", "done", token["id"]),
        ("ada", "bob", "token revoke", "refused", None),
        ("ada", "operator", "token revoke", "done", token["id"])]

    assert_refused(operator.run("token", "revoke", token["secret"]), "no token has that ID or name")
    secrets = [secret_in(path).encode() for path in fleet.data.glob("*.token")] + [printed.stdout.split()[0].encode()]
    for path in [fleet.process.log_path, *fleet.data.glob("fleetstack.db*"), fleet.data / "audit.jsonl"]:
        assert not [secret for secret in secrets if secret[-48:] in path.read_bytes()]


def test_a_wrong_wish_creates_and_revokes_nothing(lab, fleet, operator):
    for _ in range(2):
        assert "BEGIN" in operator.ask("token", "create", "--role", "reader", "--name", "twin")["token_file"]
    before, kept = operator.ask("token", "list"), (fleet.data / "operator.token").read_text()
    for words, status, reason in [
            (["create"], 2, "--role is missing"),
            (["create", "--role", "root"], 2, "no role 'root'"),
            (["create", "--role", "reader", "--host", "web", "-o", "new"], 2, "only an agent's token"),
            (["create", "--role", "agent", "--host", "web-*"], 2, "not to a glob"),
            (["create", "--role", "agent", "-o", fleet.data / "operator.token"], 1, "File exists"),
            (["revoke"], 2, "ID is missing"),
            (["revoke", ""], 1, "no token has"),
            (["revoke", "twin"], 2, "2 valid tokens are named 'twin'"),
            (["revoke", "operator"], 2, "last valid token of its role; fix: first run"),
            (["revoke", "agent", "--host", "web"], 2, "are for 'token create'"),
            (["delete", "agent"], 2, "unexpected argument 'delete'")]:
        assert_refused(operator.run("token", *words), reason, status)
    (fleet.data / "audit.jsonl").unlink()
    (fleet.data / "audit.jsonl").mkdir()
    assert_refused(operator.run("token", "create", "--role", "agent"), "write the audit log")
    assert operator.ask("token", "list") == before
    assert (fleet.data / "operator.token").read_text() == kept and not (lab.dir / "new").exists()
    assert "revoked" in operator.ask("token", "revoke", "agent")


def test_a_revoked_first_token_never_comes_back_and_there_is_a_way_back_in(lab, fleet, operator):
    create(operator, "lost", "operator")
    original = (fleet.data / "operator.token").read_text()
    operator.ask("token", "revoke", "operator")
    for mishap in [lambda: (fleet.data / "operator.token").write_text(original),
                   lambda: [path.unlink() for path in fleet.data.glob("fleetstack.db*")]]:
        fleet.kill()
        mishap()
        fleet.start()
        assert_refused(operator.run("token", "list"), "was revoked")
    (fleet.data / "operator.token").rename(fleet.data / "old.token")
    fleet.process.send_signal(signal.SIGHUP)
    await_log(fleet.process, "reloaded")
    assert len(operator.ask("token", "list")["tokens"]) == 3
    assert_refused(operator.run("token", "list", role="old"), "was revoked")


def test_revoking_ends_a_parked_poll_a_follower_and_an_inspection(lab, fleet, operator):
    clerk = hire(lab, "idle")
    agent = operator.agent("web", "--pid", clerk.pid)
    token = create(operator, "poller", "agent")
    create(operator, "eve", "operator")
    follower = lab.start(*operator.command("crashes", ["--follow"], "eve"))
    catcher = lab.start(*operator.command("catch", ["--host", "web", "--on", "SIGSEGV", clerk.pid], "eve"))
    await_log(follower, "Waiting")
    await_log(catcher, "Waiting")
    assert inspectors_of(agent)
    suspend(catcher.pid)  # or it might be refused and hang up before the relay hears why
    operator.ask("token", "revoke", "eve")
    catcher.send_signal(signal.SIGCONT)
    for process in [follower, catcher]:
        assert process.finish() == 1 and "was revoked" in process.log()
    until(lambda: not inspectors_of(agent), "the inspection to end")
    assert [line["outcome"] for line in operator.audit() if line.get("reason") == "its token was revoked"] == [
        "abandoned"]

    # The second poll of one agent ends the first, so whichever is not answered is parked.
    with Caller(fleet, token["secret"]) as caller:
        for _ in range(2):
            caller.send("Relay/Await", {1: bytes(16), 2: {1: "db", 2: "id"}, 3: "one", 5: 60000})
        assert caller.receive() == (OK, {})
        operator.ask("token", "revoke", "poller")
        caller.socket.settimeout(30)  # the poll would end by itself after 60 s
        assert caller.receive()[0] == UNAUTHENTICATED

    catcher = operator.start("catch", "--host", "web", "--on", "SIGSEGV", clerk.pid)
    await_log(catcher, "Waiting")
    operator.ask("token", "revoke", "agent")
    assert catcher.finish() == 1 and "the agent's token was revoked" in catcher.log()
    until(lambda: not inspectors_of(agent), "the inspection to end")


def test_a_refused_agent_loses_nothing_and_takes_up_a_new_token_file(lab, fleet, operator):
    path = shutil.copy(fleet.data / "agent.token", lab.new_path("token"))
    agent = start_agent(fleet, path, "--host-name", "web", "--allow-inspect", "--",
                        "sh", "-c", 'while read -r line; do "$0" checkout; done', CRASHER)
    agent.send_line()
    fleet.await_crashes(1)
    operator.ask("token", "revoke", "agent")
    agent.send_line()
    await_log(agent, "info crash:", 2)
    await_log(agent, "reports wait on the spool: token")
    path.write_text("")
    await_log(agent, "the old credentials stay")
    assert fleet.only_crash()["count"] == 1
    create(operator, "next", "agent", "--host", "web")
    os.replace(fleet.data / "next.token", path)
    agent.send_line()
    assert fleet.await_crashes(3)[0]["count"] == 3
    until(lambda: operator.pids("web"), "the poll to take up the token")
    assert fleet.query("hosts")["hosts"][0]["dropped"] == {"batches": 0, "samples": 0, "crashes": 0}


def test_a_bound_token_cannot_write_poll_or_answer_as_another_host(fleet, operator):
    web, db = {1: "web", 2: "id"}, {1: "db", 2: "id"}
    refusal = (DENIED, "the token is bound to the host web, and cannot speak for db; "
                       "fix: use this host's own token, or correct --host-name")

    def batch(host):
        return {1: os.urandom(16), 2: 1, 3: host, 4: {1: 1, 2: 1, 3: "boot"}}
    with Caller(fleet, create(operator, "web", "agent", "--host", "web")["secret"]) as bound, \
            Caller(fleet, secret_in(fleet.data / "agent.token")) as other:
        for push in [{1: batch(db)}, {2: {1: db}}, {1: batch(db), 2: {1: web}}, {1: batch(web), 2: {1: db}}]:
            assert bound.call("Ingest/Push", push) == refusal
        assert fleet.query("hosts")["hosts"] == []
        assert bound.call("Ingest/Push", {1: batch(web), 2: {1: web}}) == (OK, {15: [b"web"]})

        key = os.urandom(16)
        assert other.call("Ingest/Push", {2: {1: db, 2: "one", 4: 60000, 16: 1}})[0] == OK
        assert other.call("Relay/Await", {1: key, 2: db, 3: "one"})[0] == OK
        other.send("Relay/Await", {1: key, 2: db, 3: "one", 5: 60000})
        operator.start("ps", "--host", "db", "--timeout", "60s")
        ticket = unpack(other.receive()[1][1][0])[1][0]
        # Not even with that host's secrets.
        assert bound.call("Relay/Await", {1: os.urandom(16), 2: db, 3: "one"}) == refusal
        assert bound.call("Relay/Await", {1: key, 2: web, 3: "one"}) == refusal
        assert bound.call("Relay/Post", {1: ticket}) == refusal
        assert other.call("Relay/Post", {1: ticket})[0] == OK


def test_a_batch_of_an_earlier_host_name_is_kept_and_blocks_no_other(lab, fleet, operator):
    state = lab.new_path("state")
    create(operator, "web", "agent", "--host", "web")
    for name in ["old-name", "web"]:
        agent = start_agent(fleet, fleet.data / "web.token", "--host-name", name, "--", "sh", "-c",
                            '"$0" checkout; read -r line', CRASHER, state=state)
        await_log(agent, "info crash:")
        await_log(agent, "cannot speak for old-name")
        if name == "web":
            assert fleet.only_crash()["latest"]["host"] == "web"
        agent.kill()
        agent.finish()
    until(lambda: fleet.drain(state).returncode == 0, "the spool to empty")
    assert sorted(host["name"] for host in fleet.query("hosts")["hosts"]) == ["old-name", "web"]
    assert fleet.only_crash()["count"] == 2
