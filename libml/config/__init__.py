"""Settings: how they are declared, preset, checked and read from flags."""
