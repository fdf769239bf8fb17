"""Run the benchmarks, and print them as a Markdown table."""

import os
import platform
from importlib.metadata import version

import click

from benchmarks.measure import Result, measure_derivations, measure_fit
from benchmarks.rows import ROWS

NAMES = (*ROWS, "derivation")
HEADINGS = ("Benchmark", "Size", "Peer", "symgen", "Peer's time", "Speed-up", "Floor", "Extra memory", "Met")


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def _cells(result: Result) -> tuple[str, ...]:
    allowed = f" (under {result.megabytes_allowed:g})" if result.megabytes_allowed else ""
    return (
        result.size,
        result.peer_name,
        f"{_rounded(1e3 * result.seconds)} ms",
        f"{_rounded(1e3 * result.peer_seconds)} ms",
        f"{_rounded(result.ratio)}x",
        f"{_rounded(result.floor)}x" if result.floor else "none",
        "" if result.megabytes is None else f"{result.megabytes:.1f} MB{allowed}",
        "yes" if result.met else "**no**",
    )


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
def main(names: tuple[str, ...]) -> None:
    """Time symgen beside its peers: the named rows, or all. Exits with 1 if one misses its target."""
    click.echo(f"{_line(*HEADINGS)}\n{'|---' * len(HEADINGS)}|")
    results = []
    for name in names or NAMES:
        results.append(measure_fit(ROWS[name]) if name in ROWS else measure_derivations())
        click.echo(_line(name, *_cells(results[-1])))
    libraries = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy", "SymPy"))
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    click.echo(f"\n{machine}; Python {platform.python_version()}, {libraries}.")
    raise SystemExit(not all(result.met for result in results))


if __name__ == "__main__":
    main()
