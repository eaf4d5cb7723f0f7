"""The operators that models are built from: ours in C++ on a CPU, or stock Paddle's."""
