"""The Markdown report of a run."""

from collections import defaultdict
from statistics import geometric_mean

from benchmarks.engines import ENGINES, SUBJECT
from benchmarks.timing import CROWDED
from benchmarks.workloads import GROUPS, WORKLOADS

NOTABLE_ERROR = 1e-5  # a peer's error past this is shown beside its time
NOTHING = "-"

MARKS = {
    "°": (
        lambda found: found.pinned,
        "Timed with its threads pinned apart, since the system had put them on one core.",
    ),
    "‡": (
        lambda found: found.waiting > CROWDED,
        "Its threads kept waiting for a core, behind each other or another process.",
    ),
}

LEGEND = f"""\
Times are medians. *Ratio* is the fastest peer's time over splitred's, so above 1 splitred is ahead.
*Compile* runs from the program's text to its first result, less one call. *Error* is the largest
difference from an f64 or exact integer result, over that result's largest magnitude; a peer's is in
brackets where it passes {NOTABLE_ERROR:.0e}. *Share* is splitred's part of the measured *ceiling*:
the read bandwidth at the size of the inputs, or the FMA peak (f64 for f64 inputs, else f32)."""


def markdown(run):
    groups = {
        group: names
        for group, members in GROUPS.items()
        if (names := [workload.name for workload in members if workload.name in run.ceilings])
    }
    sections = [
        f"### {group}\n\n{table([_row(run, name) for name in names])}"
        for group, names in groups.items()
    ]
    summary = [_summary_row(run, group, names) for group, names in groups.items()]
    sections += [f"### Summary\n\n{table(summary)}", LEGEND, "\n".join(_notes(run))]
    return "\n\n".join(sections)


def _titles(run):
    return {
        name: engine.title + ("†" if name in run.borrowed else "")
        for name, engine in ENGINES.items()
        if name in run.measurements
    }


def _row(run, name):
    workload, ours, ceiling = WORKLOADS[name], run.found(SUBJECT, name), run.ceilings[name]
    work, unit = (workload.flops, "GFLOP/s") if workload.flops else (workload.nbytes, "GB/s")
    return comparison(run, name, _titles(run)) | {
        "share": f"{work / ours.seconds / ceiling:.0%}" if ours.ok else NOTHING,
        "ceiling": f"{ceiling / 1e9:.0f} {unit}",
    }


def comparison(run, name, titles):
    """The cells of a workload's row that do not depend on the device."""
    ours, peer, ratio = run.found(SUBJECT, name), run.fastest_peer(name), run.ratio(name)
    return {
        "workload": name,
        **{title: _time_cell(run, engine, name) for engine, title in titles.items()},
        "fastest peer": titles[peer] if peer else NOTHING,
        "ratio": f"{ratio:.2f}" if ratio else NOTHING,
        "compile": _duration(ours.compile_seconds) if ours.ok else NOTHING,
        "error": (f"{ours.error:.0e}" if ours.error else "0") if ours.ok else NOTHING,
    }


def _time_cell(run, engine, name):
    found = run.found(engine, name)
    if not found.ok:
        return found.status
    notable = engine != SUBJECT and found.error > NOTABLE_ERROR
    marks = "".join(mark for mark, (applies, _) in MARKS.items() if applies(found))
    return _duration(found.seconds) + marks + (f" ({found.error:.0e})" if notable else "")


def _summary_row(run, group, names):
    ratios = {name: ratio for name in names if (ratio := run.ratio(name))}
    worst = min(ratios, key=ratios.get, default=None)
    return {
        "group": group + ("†" if run.borrowed else ""),
        "ratios": f"{len(ratios)} of {len(GROUPS[group])}",
        "geometric mean": f"{geometric_mean(ratios.values()):.2f}" if ratios else NOTHING,
        "minimum": f"{ratios[worst]:.2f} ({worst})" if ratios else NOTHING,
    }


def _notes(run):
    yield from notes(run, list(run.ceilings), _titles(run))
    for origin in sorted(set(run.borrowed.values())):
        yield f"- † Peers from an earlier run, {origin}. These ratios are for tuning only."


def notes(run, names, titles):
    """Where and when the run was made, what its marks mean, and what went wrong."""
    yield f"- Hardware: {run.hardware}."
    yield f"- Versions: {run.versions}."
    yield f"- Measured {run.date}; rounds: {run.rounds}."
    cells = [run.found(engine, name) for engine in titles for name in names]
    for mark, (applies, meaning) in MARKS.items():
        if any(map(applies, cells)):
            yield f"- {mark} {meaning}"
    troubles = defaultdict(list)
    for engine, title in titles.items():
        for name in names:
            if (found := run.found(engine, name)).detail:
                troubles[title, found.status, found.detail].append(name)
    for (title, status, detail), affected in troubles.items():
        where = "every workload" if len(affected) == len(names) > 1 else ", ".join(affected)
        yield f"- {title}, {status} on {where}: `{detail.replace('`', '')}`"


def _duration(seconds):
    for unit, scale in (("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def table(rows):
    """Rows with the same keys as a Markdown table, padded to read well in a terminal too."""
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    first, *rest = (max(3, *map(len, column)) for column in zip(*cells))
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    padded = ([label.ljust(first), *map(str.rjust, others, rest)] for label, *others in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)
