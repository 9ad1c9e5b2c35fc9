"""TLS with the generated authority and with an operator's certificates, and replacing either."""

import shutil
import signal
import socket
import ssl
import struct
import time

import pytest
from certificates import Certificate
from clerks import Operator, assert_refused, await_log, parsed
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from harness import BIN, TARGETS, until
from raw_rpc import GREETING, address, secret_in

CRASHER = TARGETS / "crasher"
ROOT = Certificate("Example Root")
ISSUER = Certificate("Example Issuer", ROOT)


def issue(*names, **settings):
    return Certificate("ops", ISSUER, names or ["ops.example.com", "*.fleet.example.com", "127.0.0.1"], **settings)


def install(lab, certificate):
    """Returns the aggregator's options. The root is in root.pem."""
    for name, content in [("root.pem", ROOT.pem), ("chain.pem", certificate.chain), ("key.pem", certificate.key_pem())]:
        (lab.dir / "new").write_bytes(content)
        (lab.dir / "new").rename(lab.dir / name)
    return "--tls-cert", "chain.pem", "--tls-key", "key.pem"


def serve(lab, certificate):
    return lab.aggregator(*install(lab, certificate), scheme="tls+tcp")


def hang_up(fleet):
    count = fleet.process.log().count("info reloaded")
    fleet.process.send_signal(signal.SIGHUP)
    await_log(fleet.process, "info reloaded", count + 1)


def connect(fleet, name=None):
    """With OpenSSL, which checks nothing here."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(socket.create_connection(address(fleet)), server_hostname=name)


def presented(fleet, name=None):
    with connect(fleet, name) as connection:
        return connection.getpeercert(True)


def works(result):
    assert result.returncode == 0, result.stderr


def crasher(fleet, *options):
    """An agent whose command crashes once for each line."""
    return fleet.agent("-v", *options, "--", "sh", "-c", 'while read -r line; do "$0" checkout; done', CRASHER, hz=19)


def test_one_port_serves_the_operators_certificate_and_the_generated_one(lab):
    fleet = serve(lab, issue(key=rsa.generate_private_key(65537, 2048)))
    (fleet.data / "bare.token").write_text(secret_in(fleet.data / "reader.token"))
    works(fleet.cli("hosts"))
    assert_refused(fleet.cli("hosts", role="bare"), "or give --tls-ca")
    for name in [[], ["--tls-name", "OPS.example.com"], ["--tls-name", "a.fleet.example.com"]]:
        works(fleet.cli("hosts", "--tls-ca", "root.pem", *name, role="bare"))

    # A system's store has comments, and certificates that Mbed TLS cannot read.
    odd = Certificate("Odd", key=ed25519.Ed25519PrivateKey.generate())
    (lab.dir / "store.pem").write_bytes(b"# Odd\n" + odd.pem + b"# Example\r\n" + ROOT.pem.replace(b"\n", b"\r\n"))
    lab.env["SSL_CERT_FILE"] = str(lab.dir / "store.pem")
    crasher(fleet, "--tls-ca", "system", "--allow-inspect", "--host-name", "web").send_line()
    fleet.only_crash()
    until(lambda: Operator(fleet).pids("web"), "an inspection")
    assert "certificate_expiring" not in fleet.process.log()


def test_login_saves_whom_to_trust(lab):
    fleet = serve(lab, issue("ops.example.com"))
    login = [BIN / "fleetstack", "login", fleet.url, "--token-file", fleet.data / "reader.token"]
    assert_refused(lab.run(*login, "--tls-ca", "root.pem"), "nothing was saved")
    works(lab.run(*login, "--tls-ca", "root.pem", "--tls-name", "ops.example.com"))
    config = (lab.dir / ".config/fleetstack/config").read_text()
    assert f"tls-ca = {lab.dir}/root.pem\ntls-name = ops.example.com\n" in config
    assert parsed(lab.run(BIN / "fleetstack", "hosts", "--json"))["hosts"] == []
    works(lab.run(*login, "--tls-ca", "token", "--tls-name", "fleetstack-aggregator"))


def test_enrol_trusts_whom_it_is_told_to_and_refuses_another_hosts_token(lab):
    """Where it can change nothing, should it not refuse."""
    fleet = serve(lab, issue("ops.example.com"))
    works(Operator(fleet).run("token", "create", "--role", "agent", "--host", "web", "-o", "web.token"))
    script = 'mount -o bind,ro /etc /etc && mount -o bind,ro /proc/sys /proc/sys && mount -t tmpfs none /run && "$@"'
    enrol = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh", BIN / "fleetstack-agent",
             "enrol", "--server", fleet.url, "--token-file", "web.token", "--host-name", "db", "--tls-ca", "root.pem"]
    assert_refused(lab.run(*enrol), "and not for the name 127.0.0.1")
    assert_refused(lab.run(*enrol, "--tls-name", "ops.example.com"), "bound to the host web, and this is db")


def test_a_refusal_says_what_was_wrong(lab):
    fleet = serve(lab, issue("ops.example.com", "127.0.0.2"))
    (lab.dir / "other.pem").write_bytes(Certificate("Example Root").pem)
    for options, words in [
            (["--tls-ca", "root.pem"], "is for ops.example.com, 127.0.0.2, and not for the name 127.0.0.1; fix: put"),
            (["--tls-ca", "root.pem", "--tls-name", "ops"], "and not for the name ops;"),
            (["--tls-ca", "other.pem", "--tls-name", "ops.example.com"], "by an unknown authority, 'CN=Example Root'"),
            (["--tls-name", "ops.example.com"], "unknown authority"),
            (["--tls-ca", "key.pem"], "--tls-ca key.pem has no certificate"),
            (["--tls-ca", "none.pem"], "none.pem: No such file")]:
        assert_refused(fleet.cli("hosts", *options), words)
    assert_refused(fleet.cli("hosts", "--tls-name", "tls+tcp://ops"), "is not a server's name", 2)

    for certificate, words in [
            (issue(days=(-9, -1)), "its certificate expired at"),
            (issue(days=(1, 9)), "its certificate is not valid before"),
            (Certificate("ops", Certificate("Old", ROOT, days=(-9, -1)), ["127.0.0.1"]), "'CN=Old' expired at"),
            (Certificate("ops", issue(), ["127.0.0.1"]), "unknown authority")]:
        fleet = serve(lab, certificate)
        assert_refused(fleet.cli("hosts", "--tls-ca", "root.pem"), words)
        assert ("certificate_invalid" in fleet.process.log()) == words.startswith("its certificate")
    works(fleet.cli("hosts"))


def test_a_renewed_certificate_is_taken_up_and_a_bad_one_is_not(lab):
    first, second, third = issue(days=(-80, 10)), issue(), issue()
    fleet = serve(lab, first)
    assert "certificate_expiring: chain.pem expires in 9d23h" in fleet.process.log()
    agent = crasher(fleet, "--tls-ca", "root.pem")
    with connect(fleet) as earlier:
        install(lab, second)
        until(lambda: presented(fleet) == second.der, "the new files to be noticed")
        earlier.sendall(GREETING)
        assert earlier.recv(8).startswith(b"\0SP")

    expired, client = issue(days=(-9, -1)), issue(usage=x509.OID_CLIENT_AUTH)
    for chain, key, words in [(third.chain, second.key_pem(), "the key is not the certificate's"),
                              (third.chain[:300], third.key_pem(), "a certificate cannot be read"),
                              (third.chain, third.key_pem(b"secret"), "with no passphrase"),
                              (client.chain, client.key_pem(), "not for servers"),
                              (expired.chain, expired.key_pem(), "chain.pem expired at")]:
        # The pair is never right for a moment on the way.
        (lab.dir / "key.pem").unlink()
        (lab.dir / "chain.pem").write_bytes(chain)
        (lab.dir / "key.pem").write_bytes(key)
        hang_up(fleet)
        assert words in fleet.process.log().rpartition("the old certificate stays")[2]
        assert presented(fleet) == presented(fleet, "ops.example.com") == second.der
    install(lab, third)
    hang_up(fleet)
    assert presented(fleet, "ops.example.com") == third.der
    agent.send_line()
    fleet.only_crash()
    assert "send_failed" not in agent.log() and fleet.process.log().count("certificate_expiring") == 1


def test_bad_settings_stop_the_start(lab):
    options = install(lab, issue())
    (lab.dir / "other.pem").write_bytes(issue().key_pem())
    check = [BIN / "fleetstack-aggregator", "--check-config"]
    works(lab.run(*check, *options))
    assert_refused(lab.run(*check, *options[:2]), "go together", 2)
    assert_refused(lab.run(*check, *options[:3], "other.pem"), "the key is not the certificate's")


def test_an_operators_certificate_with_the_generated_name_serves_that_name_too(lab):
    fleet = serve(lab, issue("fleetstack-aggregator"))
    works(fleet.cli("hosts", "--tls-ca", "root.pem", "--tls-name", "fleetstack-aggregator"))
    assert "every caller needs --tls-ca" in fleet.process.log()


def test_an_agent_takes_up_a_new_authority_file_and_loses_nothing_meanwhile(lab):
    fleet = serve(lab, issue())
    (lab.dir / "ca.pem").write_bytes(Certificate("Earlier Root").pem)
    agent = crasher(fleet, "--tls-ca", "ca.pem")
    agent.send_line()
    await_log(agent, "unknown authority")
    (lab.dir / "root.pem").rename(lab.dir / "ca.pem")
    assert fleet.only_crash()["count"] == 1


def test_the_generated_authority_is_replaced_with_no_gap(lab):
    fleet = lab.aggregator(scheme="tls+tcp")
    shutil.copy(fleet.data / "reader.token", fleet.data / "old.token")
    agent = crasher(fleet)
    until(lambda: fleet.query("hosts")["hosts"], "the agent to have used its token file")
    (fleet.data / "authority.pem").rename(fleet.data / "aside.pem")
    hang_up(fleet)
    assert "authority.pem is missing" in fleet.process.log()
    (fleet.data / "aside.pem").rename(fleet.data / "authority.previous.pem")
    hang_up(fleet)
    old, new = ((fleet.data / f"{name}.token").read_text().partition("\n") for name in ["old", "reader"])
    assert old[0] == new[0] and old[2] != new[2]
    assert Operator(fleet).run("token", "create", "--role", "agent").stdout.endswith(new[2])
    for role in ["old", "reader"]:
        works(fleet.cli("hosts", role=role))

    shutil.copy(fleet.data / "reader.token", fleet.data / "both.token")
    (fleet.data / "authority.previous.pem").unlink()
    hang_up(fleet)
    works(fleet.cli("hosts", role="both"))
    assert old[2] not in (fleet.data / "reader.token").read_text()
    assert_refused(fleet.cli("hosts", role="old"), "unknown authority")
    fleet.kill()
    fleet.start()
    agent.send_line()
    assert fleet.only_crash()["count"] == 1 and "credentials_replaced" in agent.log()


def test_a_host_in_1970_reaches_the_generated_certificate_and_is_told_of_its_clock_by_another(lab):
    fleet = serve(lab, issue())
    (lab.dir / "offset").write_bytes(struct.pack("q", 60 - int(time.time())))
    lab.env.update(LD_PRELOAD=str(TARGETS / "libwrong-clock.so"), WRONG_CLOCK=str(lab.dir / "offset"),
                   ASAN_OPTIONS="verify_asan_link_order=0")
    assert_refused(fleet.cli("hosts", "--tls-ca", "root.pem"), "this host's clock says 1970-01-01")
    crasher(fleet).send_line()
    assert fleet.only_crash()["count"] == 1


@pytest.mark.parametrize("url", ["tcp://192.0.2.1:7411", "tcp://localhost.example.com:7411", "tcp://[::]:7411",
                                 "tcp://127.0.0.1.example.com:7411", "tcp://:7411", "tcp://*:7411"])
def test_plain_tcp_off_loopback_needs_the_flag(lab, url):
    """Only settings are checked: nothing listens or connects."""
    for command in [[BIN / "fleetstack-aggregator", "--listen", url], [BIN / "fleetstack-agent", "--server", url]]:
        assert_refused(lab.run(*command, "--check-config"), "unencrypted", 2)
        works(lab.run(*command, "--check-config", "--allow-plain-tcp"))
    assert_refused(lab.run(BIN / "fleetstack", "hosts", "--server", url), "unencrypted", 2)
