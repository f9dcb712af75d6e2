"""Tracing Python's branches and loops, when the numbers that would decide them are not known.

`syntax` rewrites a function so that each of its blocks is a function. `branches` runs both arms
of an `if` and merges the results, and `loops` traces the body of a loop once for all its passes.
The modules beside this one hold the state that they share.

Some words recur:

- A *point* is one setting of the parameters. A trace stands for all points at once.
- A *mask* is a traced truth value, true at the points where a plain run would reach the code.
- A *pass* is one iteration of a loop.
- A *table* is a value that differs from pass to pass but depends on no parameter, as `x[i]` does
  if `x` is data. It is held as an array with a row for each pass.
- A *hint* is something that a failed recording found out about a loop, for the next to use.
"""
