"""What the DSSegment and DRAHistology modules share. Nothing here imports torch."""
