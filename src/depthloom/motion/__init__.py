"""How the camera moved between two frames, from a LiDAR's scans or from the pictures."""
