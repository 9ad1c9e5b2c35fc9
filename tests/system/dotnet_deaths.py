"""What the tests of .NET's crashes share: the deaths of tests/targets/dotnet/Deaths.cs."""

from dotnet import SOURCES
from harness import flatten, names

UNHANDLED = "unhandled-exception"
OVERFLOW = "stack-overflow in Shop.Parser.Group, Shop.Parser.Sum, Shop.Parser.Product"
CYCLE = {"Shop.Parser.Group", "Shop.Parser.Sum", "Shop.Parser.Product"}
# Each mode's title, when the service is "shop".
TITLES = {
    "declined": f"{UNHANDLED} Shop.PaymentDeclined in Shop.Bugs.Charge",
    "awaited": f"{UNHANDLED} System.InvalidOperationException in Shop.Bugs.ShipAsync",
    "waited": f"{UNHANDLED} System.InvalidOperationException in Shop.Bugs.ShipAsync",
    "async_void": f"{UNHANDLED} System.InvalidOperationException in Shop.Bugs.Notify",
    "async_void_too": f"{UNHANDLED} System.InvalidOperationException in Shop.Bugs.Remind",
    "rethrown": f"{UNHANDLED} System.InvalidOperationException in Shop.Bugs.Reserve",
    "null": f"{UNHANDLED} System.NullReferenceException in Shop.Bugs.PriceOf",
    "inlined": f"{UNHANDLED} System.NullReferenceException in Shop.Bugs.Discount",
    "missing_key": f"{UNHANDLED} System.Collections.Generic.KeyNotFoundException in Shop.Bugs.LookUp",
    "guarded": f"{UNHANDLED} System.ArgumentException in Shop.Bugs.Refund",
    "guarded_too": f"{UNHANDLED} System.ArgumentException in Shop.Bugs.Restock",
    "initializer": f"{UNHANDLED} System.FormatException in Shop.Bugs.Load",
    "reflected": f"{UNHANDLED} System.NotSupportedException in Shop.Bugs.Audit",
    "hoard": f"{UNHANDLED} System.OutOfMemoryException in shop, first seen in Shop.Bugs.Hoard",
    "fail_fast": "abort in Shop.Bugs.GiveUp",
    "wild": "segfault in Shop.Bugs.Scribble",
    "native_fault": "segfault in native_write, called by Shop.Bugs.Poke",
    "native_abort": "abort in Shop.Bugs.Quit",
    "native_overflow": "stack-overflow in native_recurse",
    "overflow": OVERFLOW,
    "pool_overflow": OVERFLOW,
}
SMALL_HEAP = {"DOTNET_GCHeapHardLimit": hex(64 << 20)}


def line_of(comment):
    """The number of the line that ends in this comment."""
    lines = (SOURCES / "Deaths.cs").read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"// {comment}")]
    return number


def own(frames, namespace="Shop."):
    """The names of the program's methods."""
    return [name for name in names(frames) if name.startswith(namespace)]


def frame_of(frames, function):
    return next(frame for frame in flatten(frames) if frame["function"] == function)


def longest_run(frames):
    return max((frame for frame in frames if "repeat" in frame), key=lambda run: run["repeat"])


def beneath(frames, run):
    return frames[frames.index(run) + 1:]


def assert_reaches_the_pools_root(thread):
    frames = flatten(thread["frames"])
    last = max(index for index, frame in enumerate(frames) if frame["runtime"] == "dotnet")
    assert any("WorkerThreadStart" in frame["function"] for frame in frames)
    assert "libcoreclr.so" in [frame["module"] for frame in frames[last:]]
    assert thread["complete"] and frames[-1]["module"] == "libc.so.6"


def assert_declined(crash):
    """All that is known of the mode "declined"."""
    declined = crash["exception"]
    (timeout,) = declined["inner"]
    (unthrown,) = timeout["inner"]
    assert declined["type"] == "Shop.PaymentDeclined" and declined["message"].endswith(" für Zoë")
    assert own(declined["frames"]) == ["Shop.Bugs.Charge", "Shop.Bugs.Pay", "Shop.Program.Run", "Shop.Program.Main"]
    assert (timeout["type"], timeout["message"]) == ("System.TimeoutException", "no answer")
    assert own(timeout["frames"]) == ["Shop.Bugs.AskBank", "Shop.Bugs.Charge"]
    assert unthrown == {"type": "System.FormatException", "message": "never thrown", "frames": [], "inner": []}
