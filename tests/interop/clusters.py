"""Runs a table through a local cluster of two workers, one of which is killed midway.

python clusters.py ray|spark MODEL INPUT.parquet FOLDER OPTIONS_AS_JSON
"""

import json
import os
import signal
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import globalpointer_training


def note_loads_and_die_once(folder):
    """In a worker. Each model that is loaded leaves a file, and the first worker to reach its second batch dies."""
    from globalpointer_training.interop import arrow_batches
    from modeling_globalpointer.answers.predictor import Predictor

    if hasattr(arrow_batches, "batches_run"):
        return
    load, call, arrow_batches.batches_run = arrow_batches.load_predictor, Predictor.answer_blocks, 0

    def noted_load(*arguments):
        with open(folder / f"loaded-{os.getpid()}", "a") as file:
            print(os.environ["OMP_NUM_THREADS"], file=file)
        return load(*arguments)

    def fatal_call(*arguments):
        arrow_batches.batches_run += 1
        if arrow_batches.batches_run == 2 and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return call(*arguments)

    arrow_batches.load_predictor, Predictor.answer_blocks = noted_load, fatal_call


def on_ray(model, table, folder, options):
    # Even with usage statistics off, Ray asks the clouds' metadata services where it is, unless it finds this file.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    os.environ.update(HOME=str(folder), RAY_USAGE_STATS_ENABLED="0")
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")  # On any system, this keeps it on loopback.
    import ray

    class Watched(globalpointer_training.RayPredictor):
        def __init__(self, **keywords):
            note_loads_and_die_once(folder)
            super().__init__(**keywords)

    ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=200_000_000)
    blocks = [pa.Table.from_batches([batch]) for batch in table.to_batches(len(table) // 8)]
    result = ray.data.from_arrow(blocks).map_batches(
        Watched,
        fn_constructor_kwargs={"model": model, "text_column": "title", **options},
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=1,
    )
    return pa.concat_tables(result.iter_batches(batch_format="pyarrow"))


def on_spark(model, table, folder, options):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    os.environ.update(JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")  # It starts sooner.
    import pyspark
    from pyspark.sql import SparkSession

    # Spark's workers write under its home, so it gets one here.
    (home := folder / "spark").mkdir()
    for part in Path(pyspark.__file__).parent.iterdir():
        (home / part.name).symlink_to(part)
    os.environ.update(SPARK_HOME=str(home), SPARK_SCALA_VERSION="2.13")

    settings = {
        "spark.ui.enabled": "false",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.sql.leafNodeDefaultParallelism": "8",
    }
    with SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as spark:
        frame = spark.createDataFrame(table)
        map_in_arrow = frame.mapInArrow
        frame.mapInArrow = lambda predict, schema: map_in_arrow(
            lambda batches: note_loads_and_die_once(folder) or predict(batches), schema
        )
        return globalpointer_training.predict_on_spark(model, frame, "title", **options).toArrow()


if __name__ == "__main__":
    kind, model, source, folder, options = sys.argv[1:]
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    result = {"ray": on_ray, "spark": on_spark}[kind](model, pq.read_table(source), Path(folder), json.loads(options))
    pq.write_table(result, Path(folder, "result.parquet"))
