"""Writing a lowered graph as LLVM IR: fused vector loops, and routines for the rest."""
