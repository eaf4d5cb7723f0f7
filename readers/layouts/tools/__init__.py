"""The files of labelling tools and detectors."""
