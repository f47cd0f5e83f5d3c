"""`webfetch` and the browser: the web, under the profile's network policy."""
