"""From stored counts to findings. No I/O; the clock is an argument."""
