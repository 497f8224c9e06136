"""Pure rules about CI results, and the events that start workflows."""
