"""Many cases at once: finding them, running them, and summing them up."""
