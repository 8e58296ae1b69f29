"""Model folders: their description, their weights and where they are found."""
