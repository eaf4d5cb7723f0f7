"""What is wrong with a data set, found before anyone trains on it."""
