# The DCGA paper's Table IV at a small width: dcga-narrow without the Galerkin embedding.
extends: dcga-narrow
config: {galerkin: false}
