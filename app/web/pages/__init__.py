"""The dashboard's pages. Each module declares a view, its model and its template."""
