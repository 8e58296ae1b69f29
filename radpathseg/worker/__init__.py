"""The process that does all model work for Slicer, and its client."""
