"""Stand-ins for what only the Slicer application has. Nothing that slicer-core has is mocked."""
