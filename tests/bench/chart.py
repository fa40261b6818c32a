"""Draws the chart of docs/performance.md."""

from math import log10
from pathlib import Path

LEFT, TOP, DECADE, ROW = 110, 60, 100, 44
TICKS = ["1 µs", "10 µs", "100 µs", "1 ms", "10 ms", "100 ms"]
SERIES = [("kube-scheduler, scoring every node", "#8c96a3"), ("Berth", "#1769aa")]


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="14" fill="{colour}"/>'


def write(microseconds: dict[str, tuple[float, float]], file: Path) -> None:
    """Takes kube-scheduler's and Berth's cost for each workload."""
    bottom = TOP + ROW * len(microseconds)
    parts = [text(LEFT, 20, "CPU time a pod at 5,000 nodes (logarithmic; shorter is better)")]
    for place, (name, colour) in enumerate(SERIES):
        parts += [bar(LEFT + 290 * place, 31, 14, colour), text(LEFT + 290 * place + 20, 43, name)]
    for place, tick in enumerate(TICKS):
        x = LEFT + place * DECADE
        parts += [f'<path d="M{x} {TOP - 5}V{bottom}" stroke="#dde1e6"/>', text(x, bottom + 16, tick, "middle")]
    for row, (name, costs) in enumerate(microseconds.items()):
        parts.append(text(LEFT - 8, TOP + row * ROW + 20, name, "end"))
        for place, (cost, (_, colour)) in enumerate(zip(costs, SERIES)):
            y, width = TOP + row * ROW + 16 * place, max(log10(cost), 0) * DECADE
            label = f"{cost / 1000:.1f} ms" if cost >= 1000 else f"{cost:.1f} µs"
            parts += [bar(LEFT, y, width, colour), text(LEFT + width + 5, y + 12, label)]
    file.write_text(f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{bottom + 28}" font-family="sans-serif" '
                    'font-size="13">\n<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n")
