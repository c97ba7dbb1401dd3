"""Loop bodies with several accumulators, as Python functions to trace."""

import numpy as np


def welford(x, count, mean, m2):
    new = mean + (x - mean) / (count + 1)
    return count + 1, new, m2 + (x - mean) * (x - new)


def online_softmax(x, top, sum_):
    new = np.maximum(top, x)
    return new, sum_ * np.exp(top - new) + np.exp(x - new)
