"""What new processes and new shapes cost: `python -m benchmarks.first_calls [MODEL.mlir]...`.

Each job runs in a process of its own, with an empty kernel cache and then with the one that it
left.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ROUNDS = 7
DATA = """import numpy as np
rng = np.random.default_rng(0)
data = rng.standard_normal(1 << 23, "f4")
series = [data[:n] for n in np.geomspace(1e4, 4e6, 1000).astype(int)]
tables = [x[: len(x) // n * n].reshape(-1, n) for x, n in zip(series, rng.integers(2, 900, 1000))]
keys = data[: 12 * 2048 * 64].reshape(12, 2048, 64)
"""
# The set-up, which is not timed; NumPy's code; and splitred's.
JOBS = {
    "imports, and one row sum": (
        "",
        "import numpy as np; np.ones((300, 400), 'f4').sum(1)",
        "import numpy as np, splitred as sr\n"
        "sr.reduce(np.ones((300, 400), 'f4'), 'i k -> i', 'sum')",
    ),
    "variances of 1,000 series": (
        DATA,
        "for x in series: x.var()",
        "import splitred as sr\nfor x in series: sr.reduce(x, 'n ->', 'var')",
    ),
    "column means of 1,000 tables": (
        DATA,
        "for x in tables: x.mean(0)",
        "import splitred as sr\nfor x in tables: sr.reduce(x, 'n c -> c', 'mean')",
    ),
    "scores against 2,048 growing slices": (
        DATA,
        "for n in range(1, 2049): keys[:, :n] @ keys[:, 0, :, None]",
        "import splitred as sr\n"
        "for n in range(1, 2049): sr.einsum('hd,hkd->hk', keys[:, 0], keys[:, :n])",
    ),
}


def seconds(setup, code, cache):
    script = f"{setup}\nfrom time import time\nstart = time()\n{code}\nprint(time() - start)"
    environment = os.environ | {"SPLITRED_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def one_round(setup, theirs, ours):
    with tempfile.TemporaryDirectory() as cache:
        return [seconds(setup, code, cache) for code in (theirs, ours, ours)]


def main():
    print("| job | NumPy | splitred, empty cache | splitred, warm cache |\n|---|--:|--:|--:|")
    for name, job in JOBS.items():
        times = map(median, zip(*(one_round(*job) for _ in range(ROUNDS))))
        print(f"| {name} | {' | '.join(f'{own:.2f} s' for own in times)} |", flush=True)
    for path in sys.argv[1:]:
        code = f"import splitred as sr\nsr.compile(sr.load({path!r}))"
        _, *times = map(median, zip(*(one_round("", "", code) for _ in range(ROUNDS))))
        cells = " | ".join(f"{own:.2f} s" for own in times)
        print(f"| loading and compiling {Path(path).name} | | {cells} |", flush=True)


if __name__ == "__main__":
    main()
