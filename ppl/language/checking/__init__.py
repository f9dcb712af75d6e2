"""The plain run that finds a model's variables, and the errors and warnings that it gives."""
