"""Operating system services: files, storage, signals and the compilation cache."""
