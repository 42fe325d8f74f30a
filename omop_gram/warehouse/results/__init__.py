"""Our own tables: what they are, and how runs publish them."""
