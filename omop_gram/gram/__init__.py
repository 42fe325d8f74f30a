"""GRAM (Choi et al., KDD 2017) on integer arrays. It knows nothing of warehouses, codes or dates."""
