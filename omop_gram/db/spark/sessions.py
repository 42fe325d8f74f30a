"""Opens a Spark session of our own, whose settings and temporary views touch nobody else's."""

import logging
import os
import signal
import warnings
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from pyspark.sql import SparkSession
lazy from pyspark.sql.connect.client import DefaultChannelBuilder
lazy from pyspark.sql.connect.client.retries import DefaultPolicy
lazy from pyspark.sql.connect.session import SparkSession as ConnectSession

from omop_gram.errors import InputError

CONNECT_RETRIES = 4  # The client's own default keeps trying for ten minutes.

_NEEDED = {
    "spark.sql.ansi.enabled": "true",  # A value that does not fit fails instead of becoming null.
    "spark.sql.variable.substitute": "false",  # Or `${...}` in a code would be replaced.
    "spark.sql.caseSensitive": "false",
    "spark.sql.sources.partitionOverwriteMode": "static",
    "spark.sql.constraintPropagation.enabled": "false",  # It fails on the union of a checkpoint with itself.
}
_ON_THIS_MACHINE = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
}
_DRIVER = {
    "spark.app.name": "omop-gram",
    "spark.driver.memory": "4g",
    "spark.driver.maxResultSize": "0",
    "spark.driver.defaultJavaOptions": f"-Dderby.stream.error.file={os.devnull}",  # Or it litters the working folder.
    "spark.sql.catalogImplementation": "hive",  # The catalog that outlives the process.
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",  # Spark's log quotes the values that it fails on.
}


def location(dsn: str) -> str:
    """Without what follows the address, where a token may stand."""
    url = urlsplit(dsn)
    address = url.netloc.partition(";")[0].rpartition("@")[2]
    return f"Spark at {address}" if address else f"Spark in {_folder(dsn)}"


def open_session(dsn: str, *, create: bool) -> SparkSession:
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # Only Arrow crosses to Spark.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
    session = _remote(dsn) if dsn.startswith("sc:") else _local(dsn, create).newSession()
    for name, value in _NEEDED.items():
        session.conf.set(name, value)
    return session


def _remote(dsn: str) -> SparkSession:
    try:
        channel = DefaultChannelBuilder(dsn)
    except ValueError:
        raise InputError("The DSN is not a Spark Connect URL such as sc://host:15002/;token=secret.") from None
    session = ConnectSession.Builder().channelBuilder(channel).create()
    session.client.set_retry_policies([DefaultPolicy(max_retries=CONNECT_RETRIES)])
    return session


def _local(dsn: str, create: bool) -> SparkSession:
    """A session that the program already has, as in a notebook, is the one to use."""
    url, folder = urlsplit(dsn), _folder(dsn)
    if running := SparkSession.getActiveSession():
        if url.path[1:] and not str(running.conf.get("spark.sql.warehouse.dir")).endswith(_tables(folder).as_posix()):
            raise InputError(f"This program already runs Spark, and not in {folder}. To use it, the DSN is spark://.")
        return running
    if not (create or folder.is_dir()):
        raise InputError(f"There is no folder {folder}. Check --dsn, or make one with `omop-gram load`.")
    folder.mkdir(parents=True, exist_ok=True)
    in_folder = {
        "spark.sql.warehouse.dir": str(_tables(folder)),
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder / 'metastore_db'};create=true",
    }
    master = {"spark.master": f"spark://{url.netloc}"} if url.netloc else _ON_THIS_MACHINE
    options = _DRIVER | master | (in_folder if url.path[1:] else {}) | dict(parse_qsl(url.query))
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    session = SparkSession.builder.config(map=dict(options)).getOrCreate()
    # PySpark's own handler calls Java over the connection that it has just interrupted, and so fails.
    if signal.getsignal(signal.SIGINT) != on_ctrl_c:
        signal.signal(signal.SIGINT, on_ctrl_c)
    return session


def _folder(dsn: str) -> Path:
    return Path(urlsplit(dsn).path[1:]).expanduser().resolve()


def _tables(folder: Path) -> Path:
    return folder / "spark-warehouse"
