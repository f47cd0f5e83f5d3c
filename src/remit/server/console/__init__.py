"""The web console. Its pages are shells: all that they show or do goes through the API, as the signed-in person."""
