"""What can be done with a model besides running it."""
