"""Draws the goals' ratios as bars, turned so that longer is always better."""

from html import escape
from pathlib import Path

from . import goals

LEFT, TOP, ROW, UNIT, WIDTH, LONGEST = 290, 44, 26, 110, 780, 4


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def line(x: float, top: float, bottom: float, colour: str, width: int) -> str:
    return f'<path d="M{x:.0f} {top:.0f}V{bottom:.0f}" stroke="{colour}" stroke-width="{width}"/>'


def draw(path: Path) -> None:
    results = list(goals.results())
    bottom = TOP + ROW * len(results)
    shapes = ['<rect width="100%" height="100%" fill="white"/>',
              text(WIDTH / 2, 22, "How many times better Postern is. The black mark is the goal.", "middle")]
    for times in range(LONGEST + 1):
        x = LEFT + times * UNIT
        shapes += [line(x, TOP - 4, bottom, "#888" if times == 1 else "#ddd", 1),
                   text(x, bottom + 18, f"{times}x", "middle")]
    for row, (goal, ratio) in enumerate(results):
        gain, must = (1 / max(ratio, 0.01), 1 / goal.must) if goal.less_is_better else (ratio, goal.must)
        y, length = TOP + row * ROW, min(gain, LONGEST) * UNIT
        shapes += [text(LEFT - 10, y + 14, f"{goal.name} ({goal.peer})", "end"),
                   f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="18" '
                   f'fill="{"#2f7ed8" if goal.holds(ratio) else "#e08a1e"}"/>',
                   line(LEFT + must * UNIT, y - 2, y + 20, "black", 2),
                   text(LEFT + max(length, must * UNIT) + 6, y + 14, f"{gain:.2f}")]
    path.write_text("\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}" '
                               'font-family="sans-serif" font-size="13">', *shapes, "</svg>\n"]))
