"""Ends in the way that its first argument names."""

import json
import sys
import threading

import ledger


class PaymentError(Exception):
    pass


def look_up(prices):
    return prices["größe"]  # the KeyError


def charge_card():
    try:
        json.loads("{")
    except ValueError as error:
        raise PaymentError("carte refusée ✗") from error


def ping(depth):
    return pong(depth + 1)


def pong(depth):
    return ping(depth + 1)


def audit():
    ledger.read()  # the fault


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def survive():
    in_thread(charge_card)
    try:
        look_up({})
    except KeyError:
        sys.exit(1)


def interrupt():
    raise KeyboardInterrupt


WAYS = {
    "key": lambda: look_up({}),
    "payment": charge_card,
    "ping": lambda: ping(0),
    "pong": lambda: pong(0),
    "fault": audit,
    "fault-in-thread": lambda: in_thread(audit),
    "survive": survive,
    "message": lambda: sys.exit("usage: bugs.py WAY"),
    "interrupt": interrupt,
}
WAYS[sys.argv[1]]()
