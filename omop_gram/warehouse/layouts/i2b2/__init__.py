"""What is particular to i2b2. Its SQL is in sql/i2b2."""
