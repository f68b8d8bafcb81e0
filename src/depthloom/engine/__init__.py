"""Running trunks on a CPU with OpenVINO, in int8 or in floats."""
