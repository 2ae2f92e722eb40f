"""Puts a run's figures into the docs."""

import importlib.metadata
import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.harness import Result

DOCS = Path(__file__).parent.parent / "docs"
_PACKAGES = ["apache-beam", "numba", "pyarrow", "protobuf", "tensorflow", "tfx-bsl", "tensorboard"]


def duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.3g} {unit}"
    return f"{nanoseconds:.0f} ns"


def cells(result: Result) -> list[str]:
    goal = f"{result.goal:.2g}x" + ", **missed**" * (result.ratio < result.goal)
    times = duration(result.ours_ns), duration(result.peer_ns)
    return [result.job, result.peer_name, *times, f"**{result.ratio:.2f}x**", goal]


def table_row(row: Iterable[str]) -> str:
    return f"| {' | '.join(row)} |"


def publish(results: list[Result], limits: Sequence[Sequence[str]]) -> None:
    def table(header: list[str], rows: Iterable[Sequence[str]]) -> str:
        return "\n".join(map(table_row, [header, ["---"] * len(header), *rows]))

    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES)
    sections = [
        f"Measured on {os.cpu_count()} cores of {cpu[1] if cpu else platform.machine()}, "
        f"with Python {platform.python_version()}, {versions}.",
        "![Speed beside each peer](performance.png)",
        table(["Job", "Peer", "Ours, a record", "Peer's", "Ratio", "Goal"], map(cells, results)),
        table(["Scale and start-up", "Measured", "Goal"], limits),
    ]
    page = DOCS / "performance.md"
    before, _, after = page.read_text().split("<!-- make bench -->")
    figures = "\n\n" + "\n\n".join(sections) + "\n\n"
    page.write_text("<!-- make bench -->".join([before, figures, after]))
    _chart([result for result in results if result.goal > 1])


def _chart(results: list[Result]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.32 * len(results)), layout="constrained")
    axes = figure.subplots()
    jobs = [result.job.replace("`", "") for result in results]
    bars = axes.barh(jobs, [result.ratio for result in results], color="#3b7dd8")
    axes.bar_label(bars, fmt="%.1fx", padding=6)
    axes.scatter([r.goal for r in results], jobs, marker="|", s=150, color="black", label="goal")
    axes.set(xscale="log", xlim=1, xlabel="the peer's CPU time over ours")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(DOCS / "performance.png", dpi=110)
