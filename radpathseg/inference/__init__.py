"""From an image to its labels: prepare, predict in tiles, clean, restore."""
