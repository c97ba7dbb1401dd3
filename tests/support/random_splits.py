"""Random options for a split, and the settings of a test that draws them."""

import os

from hypothesis import HealthCheck, Phase, settings

import splitred as sr


def runs(variable, default):
    return settings(
        max_examples=int(os.environ.get(variable, default)),
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],  # a seed does not shrink
        suppress_health_check=list(HealthCheck),
    )


def random_options(random, op):
    form = random.choice(("contiguous", "inner_parallel", "scaling"))
    wider = [
        name
        for name, narrow in (("f32", {"f16", "bf16"}), ("f64", {"f32"}), ("i64", {"i8", "i32"}))
        if narrow & (types := {str(init.type.element) for init in op.inits})
        and not (name == "f32" and "f64" in types)
    ]
    return sr.Split(
        **{"chunk" if form == "scaling" else "ratio": random.choice((2, 2, 3, 3, 4, 5, 7, 16))},
        inner_parallel=form == "inner_parallel",
        index=random.randint(0, min(len(init.type.shape) for init in op.inits)),
        dim=random.choice((None, *op.reduction_dims)),
        partial_type=random.choice(wider) if wider and random.random() < 0.2 else None,
    )
