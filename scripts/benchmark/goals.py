"""The speed that Postern sets out to have, beside what one run measured."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from .report import Samples, measured


@dataclass
class Goal:
    name: str
    title: str  # finds its table
    peer: str
    must: float
    aim: str
    less_is_better: bool = False

    def ratio(self, samples: Samples) -> float:
        """In each round, the better of Postern's configurations against the better of the peer's."""
        def best(name: str) -> list[float]:
            rounds = zip(*(figures for key, figures in samples.items() if key.startswith(name)))
            return [min(figures) if self.less_is_better else max(figures) for figures in rounds]

        return median(mine / other if other > 0 else math.inf for mine, other in zip(best("Postern"), best(self.peer)))

    def holds(self, ratio: float) -> bool:
        return ratio <= self.must if self.less_is_better else ratio >= self.must


GOALS = [
    Goal("Keep-alive, 1 KiB", "keep-alive:", "HAProxy", 1.25, "1.5"),
    Goal("HTTP/2 clients", "h2:", "HAProxy", 1.1, "1.4"),
    Goal("A new TLS connection each", "new:", "HAProxy", 1, "1.3"),
    Goal("Bulk down, inspected", "bulk:", "HAProxy", 1.1, "2"),
    Goal("Bulk up, inspected", "upload:", "HAProxy", 1.1, "2"),
    Goal("Bulk, tls: skip", "skip:", "HAProxy", 3, "floor"),
    Goal("Added latency, p50", "latency:.*p50", "HAProxy", 1, "floor", True),
    Goal("Added latency, p99", "latency:.*p99", "HAProxy", 1, "floor", True),
    Goal("Memory, idle connection", "idle:", "HAProxy", 1, "0.5", True),
    Goal("postern run -- true", "launch:", "bubblewrap", 2, "1", True),
    Goal("20 curl runs, 20 ms away", "pool:", "no proxy", 1, "0.5", True),
    Goal("MCP calls", "calls:.*MCP", "as rest", 0.7, "0.9"),
    Goal("GraphQL calls", "calls:.*GraphQL", "as rest", 0.7, "0.9"),
]


def results() -> Iterator[tuple[Goal, float]]:
    """For the goals whose workloads have run."""
    for goal in GOALS:
        for title, samples in measured.items():
            if re.match(goal.title, title):
                yield goal, goal.ratio(samples)
                break


def print_table() -> None:
    rows = [f"{goal.name:28}{goal.peer:12}{ratio:>6.2f}  {'<=' if goal.less_is_better else '>='} {goal.must:<6}"
            f"{goal.aim:7}{'holds' if goal.holds(ratio) else 'FALLS SHORT'}" for goal, ratio in results()]
    if rows:
        print(f"\n{'Workload':28}{'Beside':12}{'Ratio':>6}  {'Must':9}Aim", *rows, sep="\n")
