"""Read the model, with its w, b, α and ξ, from the answer to a problem."""
