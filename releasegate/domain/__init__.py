"""Records, lifecycles, policy and the judge. Pure: no I/O, and time is passed in."""
