"""Tagging, input gates and routing."""
