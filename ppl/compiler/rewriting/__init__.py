"""Rewrites from graph to graph, each a table of rules that a `Builder` applies as it goes."""
