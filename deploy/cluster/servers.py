"""Sets up each kind of server in a directory of its own, from the example configs beside this file."""
import contextlib
import dataclasses
import hashlib
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile

from parts import Failure, Part, answers, fill, reserve_port, write_private

NOBODY = 65534


def make_certificate(root: pathlib.Path) -> None:
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "365", "-subj", "/CN=trial",
                    "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", root / "databases.key",
                    "-out", root / "databases.pem"], check=True, capture_output=True)


def zookeeper(root: pathlib.Path, port: int) -> Part:
    home = root / "zookeeper"
    home.mkdir()
    (home / "zoo.cfg").write_text(fill("zookeeper.cfg", data=home, port=port))
    command = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
               "-Djava.net.preferIPv4Stack=true", "-Dzookeeper.jmx.log4j.disable=true",
               "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
               "-cp", "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar",
               "org.apache.zookeeper.server.ZooKeeperServerMain", str(home / "zoo.cfg")]
    return Part("zookeeper", root, command, lambda: answers(port, b"srvr", b"Zookeeper version"))


@dataclasses.dataclass
class Replica:
    shard: int
    number: int
    http_port: int = dataclasses.field(default_factory=reserve_port)
    https_port: int = dataclasses.field(default_factory=reserve_port)
    tcp_port: int = dataclasses.field(default_factory=reserve_port)

    @property
    def name(self) -> str:
        return f"clickhouse-{self.shard}-{self.number}"


def describe_shards(replicas: list[Replica], password: str) -> str:
    lines = []
    for shard in sorted({replica.shard for replica in replicas}):
        lines += ["<shard>", "\t<internal_replication>true</internal_replication>"]
        lines += [f"\t<replica><host>127.0.0.1</host><port>{replica.tcp_port}</port>"
                  f"<user>fleetstack</user><password>{password}</password></replica>"
                  for replica in replicas if replica.shard == shard]
        lines += ["</shard>"]
    return "\n".join("\t\t\t" + line for line in lines)


def clickhouse(root: pathlib.Path, replica: Replica, replicas: list[Replica], zookeeper_port: int, password: str,
               tls: bool) -> Part:
    home = root / replica.name
    home.mkdir()
    write_private(home / "users.xml",
                  fill("clickhouse-users.xml", password_sha256=hashlib.sha256(password.encode()).hexdigest()))
    write_private(home / "config.xml", fill(
        "clickhouse.xml", data=home / "data", http_port=replica.http_port, tcp_port=replica.tcp_port,
        interserver_port=reserve_port(), shards=describe_shards(replicas, password),
        tls=fill("clickhouse-tls.xml", port=replica.https_port, root=root) if tls else "",
        replication=fill("clickhouse-replica.xml", port=zookeeper_port, shard=replica.shard,
                         replica=replica.name) if zookeeper_port else ""))
    return Part(replica.name, root, [os.environ["CLICKHOUSE"], f"--config-file={home / 'config.xml'}"],
                lambda: answers(replica.http_port, b"GET /ping HTTP/1.0\r\n\r\n", b"200 OK"))


def is_open_to_all(path: pathlib.Path) -> bool:
    return all(folder.stat().st_mode & 0o001 for folder in [path, *path.parents])


def postgres(root: pathlib.Path, port: int, password: str, tls: bool, cleanup: contextlib.ExitStack) -> Part:
    """PostgreSQL refuses to be root. What `nobody` cannot reach is put into a temporary directory."""
    user = NOBODY if os.geteuid() == 0 else None
    home, installed = root / "postgres", pathlib.Path(os.environ["POSTGRES_ROOT"]).resolve()
    if user and not (is_open_to_all(root) and is_open_to_all(installed)):
        aside = pathlib.Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fleetstack-", dir="/tmp")))
        home.symlink_to(aside)
        home = aside
        if not is_open_to_all(installed):
            installed = shutil.copytree(installed, aside / "programs", symlinks=True,
                                        ignore=shutil.ignore_patterns("bitcode", "locale", "man", "doc"))
    home.mkdir(exist_ok=True)
    programs = max((installed / "usr/lib/postgresql").glob("*/bin/initdb")).parent
    settings = fill("postgresql.conf", port=port)
    write_private(home / "password", password)
    if tls:
        for name in "databases.pem", "databases.key":
            write_private(home / name, (root / name).read_text())
        settings += f"ssl = on\nssl_cert_file = '{home}/databases.pem'\nssl_key_file = '{home}/databases.key'\n"
    for path in [home, *home.glob("password"), *home.glob("databases.*")] if user else []:
        os.chown(path, NOBODY, NOBODY)

    def run(*command: str, script: str = "") -> None:
        done = subprocess.run([programs / command[0], *command[1:]], input=script, text=True, cwd="/", user=user,
                              group=user, extra_groups=[] if user else None, capture_output=True)
        if done.returncode:
            raise Failure(f"{command[0]} failed: {done.stderr}")

    data = home / "data"
    run("initdb", "-D", str(data), "-U", "fleetstack", f"--pwfile={home}/password", "--auth=scram-sha-256",
        "--encoding=UTF8", "--locale=C", "--no-sync")
    run("postgres", "--single", "-F", "-D", str(data), "postgres", script="CREATE DATABASE fleetstack\n")
    with open(data / "postgresql.conf", "a") as file:
        file.write(settings)

    def is_ready() -> bool:
        try:
            lines = (data / "postmaster.pid").read_text().split("\n")
        except FileNotFoundError:
            return False
        return bool(part.process and lines[0] == str(part.process.pid) and "ready" in "".join(lines[7:]))

    part = Part("postgres", root, [str(programs / "postgres"), "-D", str(data)], is_ready, signal.SIGINT, user)
    return part


def aggregator(root: pathlib.Path, name: str, port: int, metrics_port: int, databases: str,
               options: list[str]) -> Part:
    config = root / f"{name}.conf"
    config.write_text(fill("aggregator.conf", port=port, metrics_port=metrics_port, data=root / name,
                           databases=databases))
    program = pathlib.Path(os.environ["FLEETSTACK_BIN"]).resolve() / "fleetstack-aggregator"
    return Part(name, root, [str(program), "--config", str(config), *options], lambda: answers(port, b"", b""))
