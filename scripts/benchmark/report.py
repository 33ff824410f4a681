"""Prints figures, and Postern's ratio to each peer."""

from collections.abc import Mapping, Sequence
from statistics import median

Samples = Mapping[str, Sequence[float]]
measured: dict[str, Samples] = {}


def table(title: str, samples: Samples) -> None:
    """Each name has a sample for each round. Ratios are taken within a round, where the noise was shared."""
    measured[title] = samples
    ours = {name: values for name, values in samples.items() if name.startswith("Postern")}
    print(f"\n{title}")
    for name, values in samples.items():
        figure = median(values)
        line = f"  {name:26}{figure:>10,.{0 if figure >= 100 else 1}f}"
        if name not in ours and min(values) > 0:
            # Like with like: the Postern that had the same kind of origin.
            rival = ours.get("Postern," + name.partition(",")[2]) or ours["Postern"]
            line += f"   Postern: {median(mine / theirs for mine, theirs in zip(rival, values)):.2f}x"
        print(line)
