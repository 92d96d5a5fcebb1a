"""The learners of Schraudolph, Yu and Aberdeen (2005), as published."""
