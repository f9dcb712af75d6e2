"""From a recording to machine code.

`recording` traces a function once. `rolling` turns its unrolled Python loops back into array
operations and loops. `rewriting` simplifies the graph, differentiates it and lowers it.
`emission` writes fused vector loops as LLVM IR. `program` runs these in order.
"""
