"""Real servers and real processes, started privately for tests, the fault run and the benchmarks."""
