"""Any input to one typed form. Knows dialects, and no template."""
