//! Discounted Markov decision processes with several objectives.
