"""Problems written for other programs: Cassandra files, Gymnasium and gymnax."""
