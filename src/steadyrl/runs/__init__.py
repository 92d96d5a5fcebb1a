"""Results: what a run returns, draws and stores."""
