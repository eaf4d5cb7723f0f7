"""Lists and tables of images."""
