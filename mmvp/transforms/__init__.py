"""Pipeline transforms on NumPy and OpenCV. They use MMAction2's keys, and mix with its own."""
