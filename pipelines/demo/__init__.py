"""The demo, and its made-up trips."""
