"""From a probe on which the programs disagree in f64 to a counterexample, a doubt, or nothing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from splitred.reference.tensors import DEFAULT_JUNK
from splitred.verify.pair import Pair, Trial
from splitred.verify.rounding import examine, is_steady
from splitred.verify.shrinking import simplifications
from splitred.verify.sparsity import clutter
from splitred.verify.verdict import Difference

# Budgets of work, in rough seconds.
SHRINKING = 7.0  # for all probes together
POLISHING = 0.3  # to look for a simpler counterexample than a simplified one
_RUNS = 300  # to shrink one probe
_OBVIOUS = 0.1  # a contrast that is followed up even when the verdict is in doubt already
_LEADS = 4  # so many probes are shrunk although they show nothing at the real precision


class CounterexampleSearch:
    def __init__(self, pair: Pair, rng: np.random.Generator) -> None:
        self.pair, self.rng = pair, rng
        self.doubts: list[str] = []
        self._work_left, self._leads_left = SHRINKING, _LEADS

    def follow_up(self, trials: Sequence[Trial]) -> Difference | None:
        """The plainest disagreement first, and those that `run` can repeat before the others."""
        suspects = [trial for trial in trials if trial.contrast]
        suspects.sort(key=lambda trial: (trial.probe.junk != DEFAULT_JUNK, -trial.contrast))
        for trial in suspects:
            faint = _OBVIOUS if self.doubts else self.pair.approximation
            is_faint = trial.contrast < faint
            if (is_faint and not self._leads_left) or not is_steady(self.pair, trial, self.rng):
                continue
            if difference := self._investigate(trial):
                return difference
        return None

    def _investigate(self, trial: Trial) -> Difference | None:
        finding = examine(self.pair, trial.probe, self.rng)
        if isinstance(finding, Difference):
            return self._simplest(trial, finding)
        if self._leads_left and (finding == "unseen" or self.pair.approximation):
            self._leads_left -= 1
            if difference := self._simplest(trial, None):
                return difference
        if finding == "unseen":
            self.doubts.append(
                f"in f64 the programs differ on {trial.probe.label}, by {trial.contrast:.1e} of the"
                " result, but no input was found that shows it at their real precision"
            )
        return None

    def _simplest(self, trial: Trial, best: Difference | None) -> Difference | None:
        pair, start = self.pair, self.pair.meter.work
        # A search that may find nothing leaves something for the next.
        deadline = start + min(self._work_left * (1 if best else 0.7), _RUNS * trial.work)
        for probe in simplifications(pair, trial, deadline):
            if best and clutter(probe.arguments) > clutter(best.probe.arguments):
                continue
            if isinstance(found := examine(pair, probe, self.rng), Difference):
                best = found
                if clutter(probe.arguments) <= 2 or pair.meter.work > start + POLISHING:
                    break
        self._work_left -= pair.meter.work - start
        return best
