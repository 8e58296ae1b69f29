"""File formats. Nothing outside this package opens an image file."""
