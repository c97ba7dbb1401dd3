"""In: an `Update` and a proposal. Out: a proof, a sequence that refutes it, or neither."""
