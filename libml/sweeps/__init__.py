"""Many runs: methods by name, sweeps, tables and published figures."""
