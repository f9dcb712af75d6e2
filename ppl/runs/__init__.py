"""Where the draws of Markov chains go, and how a run is taken up again."""
