"""The checks that `monitor` runs on each period of a log."""
