"""Sets of descriptors to vectors: one small file an encoding, on one base."""
