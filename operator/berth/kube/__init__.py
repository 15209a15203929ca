"""The only code that talks to the API server: asyncio, plain dicts, and as little CPU as will do.

Import from the modules themselves, so that naming a resource does not load an HTTP client.
"""
