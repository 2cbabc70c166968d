"""A chart of each row's speed-up over its fastest peer."""

from pathlib import Path
from typing import Any

from benchmarks import report

_COLOURS = {"forward": "#1f6fb2", "backward": "#e08a1e"}


def draw(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    bars = [(row, ratio) for row in results["rows"] if (ratio := report.speed_up(row))]
    labels = list(dict.fromkeys(f"{row['operator']}: {row['name']}" for row, _ in bars))
    figure = Figure(figsize=(9, 1.3 + 0.33 * len(labels)), layout="constrained")
    axes = figure.subplots()
    for shift, (direction, colour) in zip((-0.2, 0.2), _COLOURS.items(), strict=True):
        chosen = [(row, ratio) for row, ratio in bars if row["direction"] == direction]
        places = [labels.index(f"{row['operator']}: {row['name']}") + shift for row, _ in chosen]
        ratios = [ratio for _, ratio in chosen]
        # Bars grow from 1, so that a loss points the other way.
        drawn = axes.barh(
            places,
            [r - 1 for r in ratios],
            0.4,
            1,
            color=colour,
            label=report.DIRECTIONS[direction],
        )
        axes.bar_label(drawn, [f"{ratio:.1f}x" for ratio in ratios], padding=2, fontsize=8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(labels)), labels, parse_math=False, fontsize=9)
    axes.margins(x=0.08, y=0.01)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    host = results["machine"]
    figure.suptitle(
        f"Speed-up over the fastest peer\n{host['cpu']},"
        f" {host['instruction_set']}, {host['threads']} threads",
        fontsize=11,
    )
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)
