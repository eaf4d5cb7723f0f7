"""The first stage of a search: photos in, their features out."""
