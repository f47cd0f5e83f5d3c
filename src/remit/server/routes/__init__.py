"""HTTP routes. They hold no logic of their own."""
