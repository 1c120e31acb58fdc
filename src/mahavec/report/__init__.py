"""Results to pictures and to one HTML file."""
