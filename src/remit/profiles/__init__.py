"""The AgentProfile format."""
