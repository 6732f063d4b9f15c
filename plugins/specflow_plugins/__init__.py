"""The built-in plugins. Each uses only the public API, as any other plugin would."""
