"""The Markdown report of a run, with the verdicts on the two targets."""

from statistics import geometric_mean

from benchmarks.engines import SUBJECT
from benchmarks.gpu.engines import ENGINES
from benchmarks.gpu.workloads import GIB, NAMES, scaled_workloads
from benchmarks.report import NOTABLE_ERROR, NOTHING, comparison, notes, table

SHARE_TARGET = 0.85  # of the copy bandwidth, for the plain sum
RATIO_TARGET = 1.2  # for the streaming workloads' geometric mean

LEGEND = f"""\
Times are medians, for calls queued back to back on inputs that are already on the GPU. *Ratio*
is the fastest peer's time over splitred's, so above 1 splitred is ahead. *Compile* runs from the
program's text to its first result, and includes copying the inputs over. *Error* is the largest
difference from an f64 or exact integer result, over that result's largest magnitude; a peer's is
in brackets where it passes {NOTABLE_ERROR:.0e}. Wherever splitred has a time, its result had the
same bits as its plan gives on the CPU. *Read* is the size of the inputs over splitred's time,
and *share* is that over the copy bandwidth. `matmul` and `min_plus` only need to be right, and
are not scaled."""


def markdown(run):
    titles = {engine: ENGINES[engine].title for engine in run.measurements}
    workloads = scaled_workloads(run.size)
    sections = [
        f"### {group}\n\n{table([_row(run, workloads[name], titles) for name in names])}"
        for group, members in NAMES.items()
        if (names := [name for name in members if name in run.names])
    ]
    bandwidth = (
        f"- Copy bandwidth: {run.copy_bandwidth / 1e9:,.0f} GB/s, counting bytes read and bytes"
        f" written, for {_mebibytes(run.size)} from device to device."
    )
    footnotes = "\n".join([bandwidth, *notes(run, run.names, titles)])
    return "\n\n".join([*sections, f"### Targets\n\n{table(targets(run))}", LEGEND, footnotes])


def targets(run):
    """A row for each target. Only a run that has all that a target speaks of can decide it."""
    wrong_size = [] if run.size == GIB else ["the size is not 1 GiB"]
    rate = _read_rate(run, scaled_workloads(run.size)["sum"])
    share = rate and rate / run.copy_bandwidth

    streaming = NAMES["streaming"]
    ratios = {name: ratio for name in streaming if (ratio := run.ratio(name))}
    mean = geometric_mean(ratios.values()) if ratios else None
    worst = min(ratios, key=ratios.get, default=None)
    return [
        {
            "target": f"sum reads at {SHARE_TARGET:.0%} of the copy bandwidth or more",
            "measured": f"{share:.1%}" if share else NOTHING,
            "verdict": _verdict(share, SHARE_TARGET, wrong_size + _gaps(run, [SUBJECT], ["sum"])),
        },
        {
            "target": f"streaming ratios have a geometric mean of {RATIO_TARGET} or more",
            "measured": f"{mean:.3f}; lowest {ratios[worst]:.2f} ({worst})" if mean else NOTHING,
            "verdict": _verdict(mean, RATIO_TARGET, wrong_size + _gaps(run, ENGINES, streaming)),
        },
    ]


def _gaps(run, engines, names):
    lacking = [ENGINES[e].title for e in engines if not all(run.found(e, n).ok for n in names)]
    return [f"times are missing for {', '.join(lacking)}"] if lacking else []


def _verdict(figure, target, doubts):
    if doubts:
        return f"undecided: {'; '.join(doubts)}"
    return "met" if figure >= target else "not met"


def _read_rate(run, workload):
    ours = run.found(SUBJECT, workload.name)
    return workload.nbytes / ours.seconds if ours.ok and workload.extent else None


def _row(run, workload, titles):
    rate = _read_rate(run, workload)
    return {
        "workload": workload.name,
        "inputs": _mebibytes(workload.nbytes),
        **comparison(run, workload.name, titles),
        "read": f"{rate / 1e9:,.0f} GB/s" if rate else NOTHING,
        "share": f"{rate / run.copy_bandwidth:.0%}" if rate else NOTHING,
    }


def _mebibytes(size):
    return f"{size / 2**20:.4g} MiB"
