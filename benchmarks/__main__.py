"""Run the benchmarks, and print them as Markdown tables."""

import os
import platform
import sys
import time
from importlib.metadata import version
from itertools import groupby
from statistics import geometric_mean, median

import click

from benchmarks.class_rows import CLASSES
from benchmarks.contest import Row
from benchmarks.joint_rows import JOINT
from benchmarks.marking import measure_marking
from benchmarks.measure import Result, measure, measure_derivations, measure_joint_derivations
from benchmarks.rows import FITS, OTHERS
from benchmarks.serving import measure_serving
from benchmarks.wide.frame import WITHOUT_LOOPS, chosen_rows, cpu_seconds, timed

IN_THE_MEAN = FITS | CLASSES
ROWS = IN_THE_MEAN | OTHERS | JOINT
BOTH = ("numpy", "numba")
MOST_GROWTH = 12
DERIVATION_CEILING, JOINT_DERIVATION_CEILING = 3, 10
MARKING_CEILING, SERVING_CEILING = 100, 10
WIDE_MEAN, WIDE_FLOOR = 3, 0.5
WIDE_HEADINGS = ("Call/rows", "Peer", "Peer, ms", "NumPy, ms", "Speed-up, NumPy", "Speed-up, best")
GROUP_HEADINGS = ("Module", "Rows", "Speed-up, NumPy", "Speed-up, best", "Worst row, NumPy")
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


def _machine() -> str:
    names = ("NumPy", "SciPy", "SymPy", "Numba", "pandas", "scikit-learn", "hmmlearn", "statsmodels", "pykalman")
    libraries = ", ".join(f"{name} {version(name)}" for name in names)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{machine}; Python {platform.python_version()}, {libraries}."


@click.command()
@click.argument("names", nargs=-1)
@click.option("--cpu", is_flag=True, help="Compare CPU times, for a busy machine.")
@click.option("--numpy", "is_alone", is_flag=True, help="Leave out Numba's turn.")
def wide(names: tuple[str, ...], cpu: bool, is_alone: bool) -> None:
    """Time every public call beside its peer. NAMES pick modules of benchmarks/wide, or rows by how they start."""
    alone, best, failed, start = {}, {}, [], time.perf_counter()
    click.echo(f"{_line(*WIDE_HEADINGS)}\n{'|---' * len(WIDE_HEADINGS)}|")
    for name, row in (rows := chosen_rows(names)).items():
        try:
            backends = BOTH[:1] if is_alone or row.group in WITHOUT_LOOPS else BOTH
            seconds = timed(row, backends, cpu_seconds if cpu else time.perf_counter)
        except ValueError as error:
            click.echo(f"{name} failed: {error}", err=True)
            failed.append(name)
            continue
        alone[name], best[name] = (seconds["peer"] / min(map(seconds.get, own)) for own in (BOTH[:1], backends))
        times = (_rounded(1e3 * seconds[contender]) for contender in ("peer", "numpy"))
        click.echo(_line(name, row.peer, *times, *(f"{_rounded(ratios[name])}x" for ratios in (alone, best))))
    click.echo(f"\n{_line(*GROUP_HEADINGS)}\n{'|---' * len(GROUP_HEADINGS)}|")
    for group, members in groupby(alone, lambda name: rows[name].group):
        own = sorted(members, key=alone.get)
        ratios = (f"{geometric_mean(map(each.get, own)):.1f}x" for each in (alone, best))
        click.echo(_line(group, str(len(own)), *ratios, f"{own[0]}, {alone[own[0]]:.2f}x"))
    means = [geometric_mean(ratios.values() or [1]) for ratios in (alone, best)]
    click.echo(f"\nThe geometric mean of {len(alone)} rows is {means[0]:.2f}x with NumPy, and {means[1]:.2f}x at best.")
    ahead = sum(ratio >= 1 for ratio in alone.values())
    click.echo(f"With NumPy the median is {median(alone.values() or [1]):.2f}x, and {ahead} rows are at 1x or more.")
    slow = [name for name in alone if alone[name] < WIDE_FLOOR or (best[name] < 1 and not is_alone)]
    for words, listed in ((f"Under {WIDE_FLOOR}x with NumPy, or 1x at best", slow), ("Failed", failed)):
        if listed:
            click.echo(f"{words}: {', '.join(listed)}.")
    click.echo(f"\n{_machine()} The run took {(time.perf_counter() - start) / 60:.1f} minutes.")
    raise SystemExit(bool(slow or failed or (not names and means[0] < WIDE_MEAN)))


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*ROWS, "joint", "derivation", "marking", "serving"]))
def main(names: tuple[str, ...]) -> None:
    """Time symgen beside its peers: the named rows, or all. Exits with 1 if one misses its target.

    `wide` runs the wide benchmark instead, and has its own --help.
    """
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
    if not names or "serving" in names:
        load = measure_serving()
        click.echo(f"\n{load}")
        met.append(load.ratio < SERVING_CEILING and not load.failed)
    click.echo(f"\n{_machine()}")
    raise SystemExit(not all(met))


if __name__ == "__main__":
    wide(sys.argv[2:]) if sys.argv[1:2] == ["wide"] else main()
