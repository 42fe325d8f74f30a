"""What is particular to the OMOP Common Data Model. Its SQL is in sql/omop."""
