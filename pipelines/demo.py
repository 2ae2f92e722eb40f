"""Writes two million resource handles and takes their inventory, on all cores."""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner

from pipelines import inventory_handles, write_handles

# Without Prism, the DirectRunner downloads nothing. No number of workers means one for each core.
LOCAL = [
    "--runner=DirectRunner",
    "--prism_location=/nonexistent/prism",
    "--direct_running_mode=multi_processing",
    "--direct_num_workers=0",
    "--default_sdk_harness_log_level=ERROR",
]


def step(title: str, pipeline: Callable[[list[str]], None], flags: list[str], out: Path) -> None:
    """Runs a pipeline, and shows on a terminal how much it has written so far."""
    console, spinner, start = Console(), Spinner("dots"), time.monotonic()

    def progress() -> Spinner:
        try:
            size = sum(path.stat().st_size for path in out.rglob("*"))
        except FileNotFoundError:  # A shard has just been renamed.
            return spinner
        spinner.update(text=f"{size / 1e6:,.0f} MB written, {time.monotonic() - start:.0f} s")
        return spinner

    console.print(title, style="bold")
    with Live(console=console, get_renderable=progress, transient=True):
        pipeline([*flags, *LOCAL])
    console.print(f"Done in {time.monotonic() - start:.1f} s.\n")


def run(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2_000_000, help="how many handles")
    count = parser.parse_args(argv).count
    with tempfile.TemporaryDirectory() as folder:
        data, report = Path(folder, "data"), Path(folder, "report")
        flags = [f"--output={data}/handles", f"--count={count}"]
        step(f"1/2 Writing {count:,} handles", write_handles.run, flags, data)
        flags = [f"--input={data}", f"--output={report}"]
        step("2/2 Decoding them to Parquet and an inventory", inventory_handles.run, flags, report)


if __name__ == "__main__":
    run()
