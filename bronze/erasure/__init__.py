"""Blanking erased subjects in rows and raw forms, when they are erased and whenever they arrive again."""
