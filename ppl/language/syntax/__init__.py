"""From the text of a model to code: the statements, and the rewriting that reaches them."""
