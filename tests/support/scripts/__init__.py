"""Sample projects, and the model's scripted answers for each bot."""
