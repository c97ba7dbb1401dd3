"""What DLPack says of a GPU's memory and streams."""

from __future__ import annotations

from typing import Any

from splitred.reference.dlpack import ON_GPU

NO_WAIT = -1  # in place of a stream


def gpu_ordinal(array: Any) -> int | None:
    """None for anything that is not in an NVIDIA GPU's memory."""
    if not hasattr(array, "__dlpack_device__"):
        return None
    kind, ordinal = array.__dlpack_device__()
    return int(ordinal) if kind in ON_GPU else None
