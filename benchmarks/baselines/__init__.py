"""The plain ways to do each job, which the benchmarks time and score beside ours."""
