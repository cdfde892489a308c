"""The tables current and history, which are folded from the log of changes in silver."""
