"""Runs one load against several proxies in short turns, so that a noisy machine slows them all alike."""

import itertools
import math
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass

from .contenders import Contender

TURN = 0.1


@dataclass
class Outcome:
    output: str
    cpu_seconds: float


def take_turns(contenders: Sequence[Contender], command: str, seconds_each: float) -> list[Outcome]:
    """The command must end by itself after $DURATION seconds, of which it is stopped for all but its turns."""
    duration = math.ceil(seconds_each * len(contenders))
    before = [contender.cpu_seconds() for contender in contenders]
    for contender in contenders:
        contender.start(f"DURATION={duration}; {command}")
        contender.signal_client(signal.SIGSTOP)
    end = time.monotonic() + duration
    for contender in itertools.takewhile(lambda _: time.monotonic() < end, itertools.cycle(contenders)):
        contender.signal_client(signal.SIGCONT)
        time.sleep(TURN)
        contender.signal_client(signal.SIGSTOP)
    outcomes = []
    for contender, start in zip(contenders, before):
        contender.signal_client(signal.SIGCONT)
        outcomes.append(Outcome(contender.finish(), contender.cpu_seconds() - start))
    return outcomes
