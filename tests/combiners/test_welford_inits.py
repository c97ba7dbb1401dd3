import numpy as np
import pytest

import splitred as sr


def welford(x, count, mean, m2):
    gap = x - mean
    moved = mean + gap / (count + 1)
    return count + 1, moved, m2 + gap * (x - moved)


@pytest.mark.parametrize("count", [np.inf, -np.inf])
def test_an_infinite_count_holds_the_mean_still(count):
    maps = [lambda k: (k,), *[lambda k: ()] * 3]
    program = sr.generic(
        welford, ins=["8xf32"], outs=["f32"] * 3, indexing_maps=maps, iterator_types=["reduction"]
    )

    got = sr.run(sr.split_reduction(program, 4), [1, 3] * 4, count, 0, 0)

    assert [float(x) for x in got] == [count, 0, 40]
