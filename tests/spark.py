"""One Spark for all tests, reached both as the program's own session and over Spark Connect on loopback."""

import os
import socket


class Server:
    def __init__(self, folder):
        from pyspark.sql import SparkSession

        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        options = {
            "spark.sql.warehouse.dir": str(folder),
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": port,
            "spark.log.level": "OFF",
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            # On tiny tables, compiling and planning are all the time there is.
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.driver.memory": "2g",
            "spark.sql.shuffle.partitions": 1,
            "spark.sql.adaptive.enabled": False,
            "spark.sql.autoBroadcastJoinThreshold": -1,
            "spark.sql.codegen.wholeStage": False,
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        }
        self.session = SparkSession.builder.master("local[1]").config(map=options).getOrCreate()
        self.folder = folder
        self.connect_dsn = f"sc://127.0.0.1:{port}"

    def empty(self):
        for (schema,) in self.session.sql("SHOW SCHEMAS").collect():
            if schema != "default":
                self.session.sql(f"DROP SCHEMA `{schema}` CASCADE")
        for table in self.session.sql("SHOW TABLES").collect():
            kind = "VIEW" if self.session.catalog.getTable(table.tableName).tableType == "VIEW" else "TABLE"
            self.session.sql(f"DROP {kind} `{table.tableName}`")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.session.stop()
