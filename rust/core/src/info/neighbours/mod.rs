//! Neighbour search in the maximum norm.
