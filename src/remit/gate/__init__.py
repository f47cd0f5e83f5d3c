"""The one path from a proposal to an effect: validate, screen, authorize, approve, sign, execute, record."""
