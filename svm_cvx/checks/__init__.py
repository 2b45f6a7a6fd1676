"""Check answers: against each other, against the data, and in a user's own tests."""
