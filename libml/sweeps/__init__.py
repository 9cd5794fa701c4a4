"""Many runs at once: sweep files, Slurm, tables and published figures."""
