"""The AgentCore entry point, and one module for each investigator."""
