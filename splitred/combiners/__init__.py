"""In: a reduction's body. Out: its neutral state and its merge, or the reason that it has none."""
