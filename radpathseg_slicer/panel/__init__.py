"""The panels, in what Qt 5.15 and 6 share and PythonQt accepts."""
