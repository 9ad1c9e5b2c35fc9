"""Climbs through each way of calling, while a second thread sleeps."""

import threading
import time

import ledger


class Third:
    def __init__(self):
        for _ in fourth():
            pass


def fünfte():
    ledger.sum(20000)  # in C
    return sum(range(500))


def fourth():
    yield fünfte()


def second():
    Third()  # a constructor


def first():
    ledger.visit(second)  # through C


def doze():
    time.sleep(3600)


def climb():
    while True:
        first()


threading.Thread(target=doze, daemon=True).start()
print("ready", flush=True)
climb()
