"""Run the benchmarks, and print them as Markdown tables."""

import os
import platform
from importlib.metadata import version
from statistics import geometric_mean

import click

from benchmarks.class_rows import CLASSES
from benchmarks.contest import Row
from benchmarks.joint_rows import JOINT
from benchmarks.marking import measure_marking
from benchmarks.measure import Result, measure, measure_derivations, measure_joint_derivations
from benchmarks.rows import FITS, OTHERS

IN_THE_MEAN = FITS | CLASSES
ROWS = IN_THE_MEAN | OTHERS | JOINT
BOTH = ("numpy", "numba")
MOST_GROWTH = 12
DERIVATION_CEILING, JOINT_DERIVATION_CEILING = 3, 10
MARKING_CEILING = 100
HEADINGS = (
    "Benchmark", "Rows", "Peer", "Peer, ms", "Its fastest, ms", "One read, ms", "NumPy, ms", "Numba, ms",
    "Speed-up, NumPy", "Speed-up, best", "Floor", "Memory, MB", "Time at 10x", "Memory at 10x, MB", "Met",
)  # fmt: skip


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def _met(name: str, row: Row, result: Result) -> bool:
    small = row.megabytes is None or max(result.megabytes, result.larger_megabytes) < row.megabytes
    ahead = name not in IN_THE_MEAN or result.ratio(*BOTH, against="fastest") >= 1
    return small and ahead and result.ratio("numpy") >= row.floor and result.growth <= MOST_GROWTH


def _cells(row: Row, result: Result) -> list[str]:
    times = [_rounded(1e3 * result.seconds[name]) for name in ("peer", "fastest", "read", *BOTH)]
    ratios = [f"{_rounded(ratio)}x" for ratio in (result.ratio("numpy"), result.ratio(*BOTH), row.floor)]
    scale = [f"{result.megabytes:.1f}", f"{result.growth:.1f}x", f"{result.larger_megabytes:.1f}"]
    return [f"{row.size:,}", row.peer_name, *times, *ratios, *scale]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*ROWS, "joint", "derivation", "marking"]))
def main(names: tuple[str, ...]) -> None:
    """Time symgen beside its peers: the named rows, or all. Exits with 1 if one misses its target."""
    click.echo(f"{_line(*HEADINGS)}\n{'|---' * len(HEADINGS)}|")
    results, met = {}, []
    chosen = [*names, *JOINT] if "joint" in names else names or ROWS
    for name in (name for name in chosen if name in ROWS):
        results[name] = measure(ROWS[name])
        met.append(_met(name, ROWS[name], results[name]))
        click.echo(_line(name, *_cells(ROWS[name], results[name]), "yes" if met[-1] else "**no**"))
    if IN_THE_MEAN.keys() <= results.keys():
        alone, best = (
            geometric_mean(results[name].ratio(*backends) for name in IN_THE_MEAN) for backends in (BOTH[:1], BOTH)
        )
        click.echo(
            f"\nThe geometric mean of the first nine is {_rounded(alone)}x with NumPy, and {_rounded(best)}x at best."
        )
        met.append(alone >= 3.5 and best >= 5)
    if not names or "derivation" in names:
        seconds, import_seconds = measure_derivations()
        click.echo(
            f"\nThe median derivation takes {1e3 * seconds:.0f} ms, and `import sympy` {1e3 * import_seconds:.0f} ms."
        )
        met.append(seconds < DERIVATION_CEILING * import_seconds)
    if not names or "joint" in names:
        seconds, import_seconds = measure_joint_derivations()
        ratio = seconds / import_seconds
        click.echo(
            f"\nThe slowest derivation of several variables takes {seconds:.2f} s, or {ratio:.1f}x `import sympy`."
        )
        met.append(ratio < JOINT_DERIVATION_CEILING)
    if not names or "marking" in names:
        seconds, import_seconds = measure_marking()
        click.echo(f"\nMarking 3,000 answers takes {seconds:.1f} s, or {seconds / import_seconds:.0f}x `import sympy`.")
        met.append(seconds < MARKING_CEILING * import_seconds)
    libraries = ", ".join(
        f"{name} {version(name)}"
        for name in ("NumPy", "SciPy", "SymPy", "Numba", "scikit-learn", "hmmlearn", "statsmodels", "pykalman")
    )
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    click.echo(f"\n{machine}; Python {platform.python_version()}, {libraries}.")
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
