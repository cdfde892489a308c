"""The subcommands of `sluice`: each turns arguments into a call, and its result into text."""
