"""In: an `Update`. Out: rules or summaries that may split it. Each file is one family."""
