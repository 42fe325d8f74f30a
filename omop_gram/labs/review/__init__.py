"""People's decisions about lab codes, and the Usagi files that carry them."""
