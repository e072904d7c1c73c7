"""Loading a model or an export, and running it over documents."""
