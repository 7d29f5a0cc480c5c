"""Seeded synthetic videos: RGB, RGB-thermal, and hyperspectral with metamers."""
