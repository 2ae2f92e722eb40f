"""Times the package beside its peers, in one run. `make bench` runs it."""
