"""Draws the ratios to native as an SVG bar chart on a logarithmic scale."""

import math

from measure import Results, ratio
from report import factor, mean_ratio, real_rows, sandboxes

COLOURS = {"stockade": "#1f6feb", "bubblewrap": "#8c959f", "gvisor": "#d1741a"}
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 760, 130, 50, 74, 30
BAR, GAP = 11, 9
TICKS = [0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw(results: Results) -> str:
    names = sandboxes(results)
    groups = {job: [ratio(row, name) for name in names] for job, row in results.items()}
    if real_rows(results):
        groups["mean of real"] = [mean_ratio(results, name) for name in names]
    values = [value for group in groups.values() for value in group if value]
    low, high = math.log(min([0.5, *values]) / 1.5), math.log(max([2, *values]))

    def x_of(value: float) -> float:
        return LEFT + (math.log(value) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    step = len(names) * BAR + GAP
    bottom = TOP + len(groups) * step
    parts = [
        box(0, 0, WIDTH, bottom + BOTTOM, "#ffffff"),
        text(LEFT, 24, "Time as a multiple of native (lower is better)", size=15),
    ]
    for index, name in enumerate(names):
        x = LEFT + index * 120
        parts += [box(x, 40, BAR, BAR, COLOURS[name]), text(x + BAR + 5, 50, name)]
    for tick in (tick for tick in TICKS if low <= math.log(tick) <= high):
        colour = "#24292f" if tick == 1 else "#e4e8ec"
        parts.append(box(x_of(tick), TOP - GAP, 1, bottom - TOP + GAP, colour))
        parts.append(text(x_of(tick), bottom + 16, f"{tick:g}", "middle"))
    for row, (job, group) in enumerate(groups.items()):
        parts.append(text(LEFT - 10, TOP + (row + 0.5) * step, job, "end"))
        for index, value in enumerate(group):
            y = TOP + row * step + index * BAR
            start, end = sorted((x_of(1), x_of(value or 1)))
            parts.append(box(start, y, max(end - start, 1), BAR - 1, COLOURS[names[index]]))
            parts.append(text(end + 4, y + BAR - 2, factor(value), size=10))
    body = "\n".join(parts)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + BOTTOM}" '
        f'font-family="sans-serif" fill="#24292f">\n{body}\n</svg>\n'
    )
