"""What a body does to its accumulators: the neutral element, the merge rule, and their laws."""
