"""From the bytes of a recording to samples of a known speaker at a known time."""
