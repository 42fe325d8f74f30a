"""Who is studied, and what was known about them on each index date."""
