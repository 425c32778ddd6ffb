"""Test servers, fault injection and test data, shared by the tests and the benchmarks."""
