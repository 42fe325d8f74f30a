"""Spark, as a local session or over Spark Connect."""

from omop_gram.db.spark.adapter import Spark

__all__ = ["Spark"]
