"""Delta tables: their files, their commits, and where a feed keeps them."""
