"""How many CPUs this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path


def usable_cpus() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    # A container's CPU limit is a quota, which affinity does not show. "max" means none.
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cpus = min(cpus, math.ceil(int(quota) / int(period)))
    return cpus
