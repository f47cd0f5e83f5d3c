"""Model routes and providers."""
