"""Spark SQL, typed by Spark's rules and written again so that Sail can only give what Spark gives.

`parsing` reads text, and `plans` reads what a DataFrame sends. `queries` and `scalars` bind either into the `tree`,
whose calls come from `functions`. `printing` writes the tree for Sail, or names what Sail must not run.
"""
