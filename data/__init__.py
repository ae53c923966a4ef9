"""Game collections: download, conversion to datasets, and sampling of training batches."""
