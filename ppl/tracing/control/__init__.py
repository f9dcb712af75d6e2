"""Python's branches and loops, under a trace that has no numbers to decide them by."""
