"""recall@1 against the time that one photo takes, for models that are already trained.

    python benchmarks/recall_and_time.py --chart chart.svg \\
        --set birds BIRDS photos=RUN student=RUN int8=RUN@int8 \\
        --set groceries GROCERY photos=RUN student=RUN

A model is a run's folder or an export, and may end in @ and a precision. All take turns at one
photo, from ready pixels. Each is then scored on its set's test part, unless --recalls holds its
score from an earlier call.
"""

import argparse
import json
import math
from html import escape
from pathlib import Path

from metric_learning import Embedder, evaluate
from metric_learning.training.tasks.distil_parts import seconds_a_photo

PANEL, LEFT, WIDTH, BOTTOM, HEIGHT = 410, 60, 320, 240, 190


def panel(title, points, left):
    """`points` are a model's name, its milliseconds and its recall."""
    _, times, recalls = zip(*points, strict=True)
    longest = 50 * math.ceil(1.25 * max(times) / 50)
    low, high = math.floor(100 * min(recalls) - 0.3), min(math.ceil(100 * max(recalls) + 0.3), 100)

    def x_of(milliseconds):
        return round(left + WIDTH * milliseconds / longest)

    def y_of(percent):
        return round(BOTTOM - HEIGHT * (percent - low) / (high - low))

    yield f'<text x="{left}" y="26" font-weight="bold">recall@1 on {escape(title)}</text>'
    yield f'<text x="{left + 90}" y="{BOTTOM + 40}">Milliseconds a photo</text>'
    for percent in range(low, high + 1, math.ceil((high - low) / 6)):
        yield f'<path d="M{left} {y_of(percent)}h{WIDTH}" stroke="#ddd"/>'
        yield f'<text x="{left - 36}" y="{y_of(percent) + 4}">{percent / 100:.2f}</text>'
    for time in range(0, longest + 1, 50 * math.ceil(longest / 300)):
        yield f'<text x="{x_of(time)}" y="{BOTTOM + 20}" text-anchor="middle">{time}</text>'
    for name, time, recall in points:
        x, y = x_of(time), y_of(100 * recall)
        yield f'<circle cx="{x}" cy="{y}" r="4" fill="#1f77b4"/>'
        yield f'<text x="{x}" y="{y - 9}" text-anchor="middle">{escape(name)}</text>'


def write_chart(path, sets):
    size = f"0 0 {PANEL * len(sets)} 295"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{size}" font-family="sans-serif" '
        'font-size="13"><rect width="100%" height="100%" fill="white"/>'
    ]
    for number, (title, points) in enumerate(sets.items()):
        parts += panel(title, points, LEFT + PANEL * number)
    path.write_text("\n".join([*parts, "</svg>\n"]))


def load(place):
    folder, _, precision = place.partition("@")
    return Embedder.load(folder, precision=precision or "auto")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--set", nargs="+", action="append", required=True, metavar="WORD")
    parser.add_argument("--recalls", type=Path, default=Path("recalls.json"))
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options, sets = parser.parse_args(), {}
    recalls = json.loads(options.recalls.read_text()) if options.recalls.exists() else {}
    print("| Data | Model | recall@1 | ms a photo | Of the first's time |\n" + "| --- " * 5 + "|")
    for title, data, *pairs in options.set:
        places = dict(pair.split("=", 1) for pair in pairs)
        times = seconds_a_photo([load(place) for place in places.values()])
        for (name, place), seconds in zip(places.items(), times, strict=True):
            if (key := f"{place} on {data}") not in recalls:
                recalls[key] = evaluate(load(place), data).recall[1]
                options.recalls.write_text(json.dumps(recalls, indent=1))
            sets.setdefault(title, []).append((name, 1000 * seconds, recalls[key]))
            figures = f"{recalls[key]:.3f} | {1000 * seconds:.0f} | {seconds / times[0]:.2f}"
            print(f"| {title} | {name} | {figures} |", flush=True)
    if options.chart:
        write_chart(options.chart, sets)


if __name__ == "__main__":
    main()
