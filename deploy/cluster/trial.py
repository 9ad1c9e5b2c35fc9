"""Runs a trial cluster on loopback, and takes orders for it. Start it through `trial`, which finds the servers."""
import argparse
import contextlib
import json
import os
import pathlib
import secrets
import signal
import socket
import sys
from typing import Iterator, NoReturn

import servers
from parts import Failure, Part, reserve_port, write_private

ORDERS = {"kill": "end a part of the trial in DIR at once, as a crash would",
          "stop": "end it in good order",
          "start": "start it again, on the same ports and data"}
DESCRIPTION = """\
Runs a cluster on loopback until SIGTERM or Ctrl-C: ClickHouse, ZooKeeper,
PostgreSQL and aggregators. It gets Debian's packages if they are missing, and
starts no system service.

It creates DIR. Once all is ready, DIR holds agent.token, reader.token,
operator.token and `servers`, with one aggregator's URL a line. Each part has
a .log and a .pid there: zookeeper, postgres, clickhouse-SHARD-REPLICA and
aggregator-N. databases.conf has the settings for an aggregator of your own."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="deploy/cluster/trial", usage="%(prog)s DIR [OPTION]...",
                                     description=DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dir", metavar="DIR", type=pathlib.Path, help=argparse.SUPPRESS)
    parser.add_argument("--webhook", metavar="URL", action="append", default=[], help="post alerts here")
    for name, least, meaning in [("shards", 1, "of ClickHouse"), ("replicas", 1, "of each; 1 needs no ZooKeeper"),
                                 ("aggregators", 0, "0 starts only the databases")]:
        parser.add_argument(f"--{name}", metavar="N", type=int, choices=range(least, 9), default=2,
                            help=f"{meaning} (default 2)")
    parser.add_argument("--tls", action="store_true", help="reach both databases over TLS")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[],
                        help="give each aggregator this option")
    orders = parser.add_mutually_exclusive_group()
    for order, meaning in ORDERS.items():
        orders.add_argument(f"--{order}", metavar="PART", help=meaning)
    parser.add_argument("--print-needs", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


@contextlib.contextmanager
def control_path(root: pathlib.Path) -> Iterator[str]:
    """A socket's path holds only 107 bytes."""
    folder = os.open(root, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/control"
    finally:
        os.close(folder)


def give_order(root: pathlib.Path, order: str, name: str) -> None:
    with socket.socket(socket.AF_UNIX) as trial:
        try:
            with control_path(root) as path:
                trial.connect(path)
        except OSError as error:
            raise Failure(f"no trial runs in {root}: {error.strerror}; fix: start one, or name its DIR") from error
        trial.sendall(f"{order} {name}\n".encode())
        answer = trial.makefile().read()
    if answer != "done":
        raise Failure(answer or "the trial has ended")


def obey(parts: dict[str, Part], order: str, name: str) -> None:
    if order not in ORDERS or name not in parts:
        raise Failure(f"there is no part '{name}'; fix: name one of {', '.join(parts)}")
    part = parts[name]
    if order == "start":
        part.start()
        part.wait_until_ready()
    else:
        # PostgreSQL's children would outlive a SIGKILL. This has them exit with nothing saved.
        crash = signal.SIGQUIT if name == "postgres" else signal.SIGKILL
        part.tell(crash if order == "kill" else part.stop_signal)
        part.wait_until_gone()


def take_orders(control: socket.socket, parts: dict[str, Part]) -> NoReturn:
    while True:
        with control.accept()[0] as caller, contextlib.suppress(ConnectionError):
            order, _, name = caller.makefile().readline().strip().partition(" ")
            try:
                obey(parts, order, name)
                caller.sendall(b"done")
            except Failure as failure:
                caller.sendall(str(failure).encode())


def stop_all(parts: dict[str, Part]) -> None:
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)
    for kinds in ("aggregator",), ("clickhouse", "postgres"), ("zookeeper",):
        stopping = [part for part in parts.values() if part.name.startswith(kinds)]
        for part in stopping:
            part.tell(part.stop_signal)
        for part in stopping:
            part.wait_until_gone(5)


def launch(parts: dict[str, Part], part: Part) -> None:
    parts[part.name] = part
    part.start()


def start_databases(root: pathlib.Path, arguments: argparse.Namespace, parts: dict[str, Part],
                    cleanup: contextlib.ExitStack) -> str:
    """Returns an aggregator's settings for them."""
    password, tls = secrets.token_hex(16), arguments.tls
    write_private(root / "password", password + "\n")
    if tls:
        servers.make_certificate(root)
    zookeeper_port, postgres_port = reserve_port() if arguments.replicas > 1 else 0, reserve_port()
    if zookeeper_port:
        launch(parts, servers.zookeeper(root, zookeeper_port))
    replicas = [servers.Replica(shard + 1, number + 1)
                for shard in range(arguments.shards) for number in range(arguments.replicas)]
    for replica in replicas:
        launch(parts, servers.clickhouse(root, replica, replicas, zookeeper_port, password, tls))
    launch(parts, servers.postgres(root, postgres_port, password, tls, cleanup))
    for part in parts.values():
        part.wait_until_ready()

    settings = [f"postgres = postgresql://fleetstack@127.0.0.1:{postgres_port}/fleetstack",
                f"postgres-password-file = {root}/password"]
    settings += [f"clickhouse = https://127.0.0.1:{replica.https_port}" if tls else
                 f"clickhouse = http://127.0.0.1:{replica.http_port}" for replica in replicas]
    settings += ["clickhouse-user = fleetstack", f"clickhouse-password-file = {root}/password"]
    settings += [f"{name}-tls-ca = {root}/databases.pem" for name in ("postgres", "clickhouse") if tls]
    return "".join(line + "\n" for line in settings)


def start_aggregators(root: pathlib.Path, arguments: argparse.Namespace, parts: dict[str, Part],
                      databases: str) -> list[str]:
    """Returns their URLs. The first one that starts writes the tokens."""
    options = [f"--webhook={url}" for url in arguments.webhook] + [f"--{option}" for option in arguments.set]
    ports = {f"aggregator-{i + 1}": (reserve_port(), reserve_port()) for i in range(arguments.aggregators)}
    for name, (port, metrics_port) in ports.items():
        launch(parts, servers.aggregator(root, name, port, metrics_port, databases, options))
        parts[name].wait_until_ready()
    for role in ("agent", "reader", "operator") if ports else ():
        write_private(root / f"{role}.token", (root / "aggregator-1" / f"{role}.token").read_text())
    write_private(root / "metrics.json",
                  json.dumps({name: f"http://127.0.0.1:{port}" for name, (_, port) in ports.items()}))
    return [f"tcp://127.0.0.1:{port}" for port, _ in ports.values()]


def run(root: pathlib.Path, arguments: argparse.Namespace) -> None:
    root.mkdir(parents=True, exist_ok=True)
    if (root / "password").exists():
        raise Failure(f"{root} holds an earlier trial; fix: remove it, or name a new directory")
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit(0))
    parts: dict[str, Part] = {}
    with contextlib.ExitStack() as cleanup, socket.socket(socket.AF_UNIX) as control:
        try:
            with control_path(root) as path:
                control.bind(path)
                os.chmod(path, 0o600)
            control.listen()
            databases = start_databases(root, arguments, parts, cleanup)
            write_private(root / "databases.conf", databases)
            urls = start_aggregators(root, arguments, parts, databases)
            write_private(root / "servers", "".join(url + "\n" for url in urls))
            print(f"The trial is ready in {root}. SIGTERM or Ctrl-C ends it.", *urls, sep="\n", flush=True)
            take_orders(control, parts)
        finally:
            (root / "servers").unlink(missing_ok=True)
            stop_all(parts)


def main() -> None:
    arguments = parse_arguments()
    order = next((order for order in ORDERS if getattr(arguments, order)), None)
    try:
        if arguments.print_needs:
            print("nothing" if order else "aggregators" if arguments.aggregators else "databases")
        elif order:
            give_order(arguments.dir, order, getattr(arguments, order))
        else:
            run(arguments.dir.resolve(), arguments)
    except (Failure, OSError) as failure:
        sys.exit(f"trial: {failure}")


if __name__ == "__main__":
    main()
