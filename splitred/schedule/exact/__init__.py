"""Quick ways to an exact sum. There is one right answer, so none of them can change a bit."""
