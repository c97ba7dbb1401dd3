"""What a run found, and its JSON form."""

import json
from dataclasses import asdict, dataclass, replace
from statistics import median

from benchmarks.engines import SUBJECT


@dataclass(frozen=True)
class Measurement:
    """One engine on one workload. Only one whose status is "ok" has times."""

    status: str  # "ok", "wrong", "failed", "missing" or "timed out"
    detail: str = ""
    seconds: float | None = None
    compile_seconds: float | None = None
    error: float | None = None
    waiting: float = 0.0  # its threads' time in the queue for a core, over the time elapsed
    pinned: bool = False  # whether the time was taken with its threads pinned apart
    round_seconds: tuple[float, ...] = ()

    @property
    def ok(self):
        return self.status == "ok"


NOT_RUN = Measurement("not run")


def merge_rounds(rounds):
    """The median of the rounds' medians, with their worst error. One bad round spoils them all."""
    for measurement in rounds:
        if not measurement.ok:
            return measurement
    return Measurement(
        "ok",
        max((m.detail for m in rounds), key=len),
        seconds=median(m.seconds for m in rounds),
        compile_seconds=median(m.compile_seconds for m in rounds),
        error=max(m.error for m in rounds),
        waiting=median(m.waiting for m in rounds),
        pinned=any(m.pinned for m in rounds),
        round_seconds=tuple(m.seconds for m in rounds),
    )


@dataclass(frozen=True)
class Findings:
    """What the CPU's and the GPU's runs have in common."""

    date: str
    hardware: str
    versions: str
    rounds: int
    measurements: dict[str, dict[str, Measurement]]  # by engine, then by workload

    def found(self, engine, name):
        return self.measurements.get(engine, {}).get(name, NOT_RUN)

    def fastest_peer(self, name):
        peers = [e for e in self.measurements if e != SUBJECT and self.found(e, name).ok]
        return min(peers, key=lambda peer: self.found(peer, name).seconds, default=None)

    def ratio(self, name):
        """The fastest peer's time over splitred's, if both have one."""
        ours, peer = self.found(SUBJECT, name), self.fastest_peer(name)
        return self.found(peer, name).seconds / ours.seconds if ours.ok and peer else None

    def to_json(self):
        return json.dumps(asdict(self), indent=1) + "\n"


@dataclass(frozen=True)
class Run(Findings):
    ceilings: dict[str, float]  # by workload: bytes or flops a second
    borrowed: dict[str, str]  # for each engine that was timed in an earlier run, which run

    def with_peers_of(self, earlier):
        """This run, plus the peers that only `earlier` has."""
        peers = earlier.measurements.keys() - self.measurements.keys() - {SUBJECT}
        origin = f"{earlier.date} on {earlier.hardware}"
        return replace(
            self,
            measurements=self.measurements | {peer: earlier.measurements[peer] for peer in peers},
            borrowed={peer: earlier.borrowed.get(peer, origin) for peer in peers},
        )

    @classmethod
    def from_json(cls, text):
        try:
            fields = json.loads(text)
            measurements = {
                engine: {name: Measurement(**found) for name, found in column.items()}
                for engine, column in fields["measurements"].items()
            }
            return cls(**fields | {"measurements": measurements})
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ValueError("not a file that --json wrote") from error
