"""Recognises the layouts that labelled data comes in."""
