"""The published layouts of the field's benchmarks."""
