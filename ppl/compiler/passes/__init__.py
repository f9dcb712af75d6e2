"""Turning a loop whose body was traced once into array operations and native loops."""
