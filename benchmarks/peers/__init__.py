"""SteadyRL beside its peers. docs/benchmarks.md describes the protocol."""
