"""What `benchmarks.rasteriser` and `benchmarks.navigation` run in processes of their own."""
