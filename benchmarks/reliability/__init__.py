"""What `faults.py`, `soak.py` and `crowd.py` share."""
