"""What the scheduled run checks: its inputs, the sizes of its sources, and drift."""
