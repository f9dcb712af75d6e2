"""From a recording to machine code."""
