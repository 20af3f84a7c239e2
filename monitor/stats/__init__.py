"""Pure statistics: tallies in, frozen results out. No I/O, clock or config."""
