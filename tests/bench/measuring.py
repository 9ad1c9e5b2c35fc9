"""What the benchmarks share."""

import re
import statistics
import time
from pathlib import Path

from harness import Lab, status_field

MEGABYTE = 10 ** 6


def cpu_time(pid):
    """Of all the process's threads, living or ended, to the nanosecond: clock_getcpuclockid's clock."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_memory(pid):
    """The peak resident size, and the perf rings where the kernel leaves them out of that."""
    rings = re.findall(r"\[perf_event\]\nSize: +(\d+) kB\n(?:.*\n)*?Rss: +(\d+) kB",
                       Path(f"/proc/{pid}/smaps").read_text())
    return 1024 * (int(status_field(pid, "VmHWM")) + sum(int(size) - int(resident) for size, resident in rings))


def in_new_lab(work):
    lab = Lab()
    try:
        return work(lab)
    finally:
        lab.close()


def spread(values, scale, digits):
    low, middle, high = (f"{pick(values) * scale:,.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"
