"""The `.pomdp` and `.mdp` files of Cassandra's pomdp-solve."""
