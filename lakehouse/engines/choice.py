"""Picking an engine."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sluice.lakehouse.engines.base import Engine
from sluice.lakehouse.engines.sail import SailEngine
from sluice.lakehouse.engines.spark import SparkEngine, is_submitted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def choose_engine(name: str | None = None, spark: SparkSession | None = None, uses_s3: bool = False) -> Engine:
    if spark is not None or name == "spark" or is_submitted():
        return SparkEngine(spark, uses_s3)
    return SailEngine()
