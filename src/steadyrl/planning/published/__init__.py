"""The planners of Zanette et al. (2019), as published: LAVIER, least squares and LSTD."""
