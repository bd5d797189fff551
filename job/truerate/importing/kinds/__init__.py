"""Convert a saved model to the form that a bundle holds, and ask the original about probe rows."""
