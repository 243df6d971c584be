"""Single files: images, meshes, calibrations and results. Nothing here knows of datasets."""
