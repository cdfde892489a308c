"""Readers: each turns one kind of file into chunks of untyped columns."""
