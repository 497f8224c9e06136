"""The view abstraction, and the view models that several pages share."""
