"""What every way of fitting a model shares: its options, its progress bar and its chains."""
