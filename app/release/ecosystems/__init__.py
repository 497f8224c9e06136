"""One module per ecosystem, which locates a package's version and the files that repeat it."""
