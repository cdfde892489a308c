"""The console's addresses, a module for each of its tabs."""
