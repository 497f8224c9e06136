"""The states of bots and cases, which every page and the API share."""
