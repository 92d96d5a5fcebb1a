"""Learning from a stream of experience: policy gradient with stochastic meta-descent."""
