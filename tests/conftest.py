from hypothesis import HealthCheck, settings

# Seeded, so that a failure repeats. Kernel builds make the time of an example meaningless.
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")
