"""Which nodes go to the device."""
