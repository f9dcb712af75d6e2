"""Data as people hold it, turned into arrays, factors and tables that keep their labels."""
