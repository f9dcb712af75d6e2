"""Initial value problems, with forward sensitivities.

`system` joins the state and its derivatives into one system of equations. `explicit` and
`implicit` each try a step of it, and `problem` marches from step to step.
"""

from ppl.solvers.ode.problem import InitialValue

__all__ = ["InitialValue"]
