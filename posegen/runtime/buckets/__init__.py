"""Datasets in S3 buckets. Nothing here is imported until a path is a URL."""
