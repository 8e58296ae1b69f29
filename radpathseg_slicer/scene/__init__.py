"""Scene logic: between Slicer's nodes and the engine's types. It runs on slicer-core."""
