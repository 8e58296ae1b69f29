"""The state and the actions behind the panels. Nothing here imports Qt."""
