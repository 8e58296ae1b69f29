"""Trains RadPathSeg models. `radpathseg_training.run.train` is the way in."""
