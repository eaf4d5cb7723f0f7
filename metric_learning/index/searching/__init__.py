"""A gallery's nearest images, whichever store holds it."""
