"""A first contract: from sample files, or from an Open Data Contract Standard file."""
