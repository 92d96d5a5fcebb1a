"""What `plan` and `learn` share: the driver of a solver, its progress and its result."""
