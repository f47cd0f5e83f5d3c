"""What a sandbox may use where its profile does not say."""

DEFAULT_LIMITS = {"cpu_seconds": 3600, "memory_mb": 4096, "processes": 1024, "disk_mb": 10240, "output_kb": 1024}
