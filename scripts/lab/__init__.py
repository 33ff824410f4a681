"""A small internet with no route out, shared by the tests, the benchmark and the demonstration."""
