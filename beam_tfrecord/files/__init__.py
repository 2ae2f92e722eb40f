"""Matching, reading and writing files through Beam's FileSystems. No DoFns and no runners."""
