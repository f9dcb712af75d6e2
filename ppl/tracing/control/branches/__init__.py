"""Running both arms of a branch on a parameter, and merging what they leave behind."""
