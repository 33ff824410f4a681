"""The memory that an idle connection takes."""

import shutil
import signal
from collections import defaultdict

from . import idle_client, report
from .bed import SMALL, Bed
from .contenders import Contender, line_up

CONNECTIONS = 2000


def resident_kib_holding(contender: Contender, count: int) -> float:
    contender.start(f"/usr/bin/python3 idle_client.py $URL{SMALL} $TOKEN {count}")
    contender.read_until("holding")
    resident = contender.resident_kib()
    contender.signal_client(signal.SIGINT)
    contender.finish()
    return resident


def measure(bed: Bed) -> None:
    samples = defaultdict(list)
    for _ in range(bed.rounds):
        with line_up(bed) as contenders:
            for contender in contenders:
                shutil.copy(idle_client.__file__, contender.work)
                shutil.copy(bed.ca.path, contender.work)
                before = resident_kib_holding(contender, 1)
                samples[contender.name].append((resident_kib_holding(contender, CONNECTIONS) - before) / CONNECTIONS)
    report.table(f"idle: {CONNECTIONS:,} connections used once, KiB resident for each (less is better)", samples)
