from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from globalpointer_training import InputError, predict
from globalpointer_training.interop.arrow_batches import ENTITIES, with_entities
from globalpointer_training.runtime.loading import load_predictor
from processes import python
from toys import queries


def test_a_batch_of_nulls_keeps_the_schema_and_the_users_columns(exported):
    predictor, table = load_predictor(exported), pa.table({"text": [None], "entities": ["mine"]})
    result = with_entities(predictor, table, "text")
    assert result.to_pylist() == [{"text": None, "entities": "mine", "entities_predicted": None}]
    assert result.schema.field("entities_predicted").type == ENTITIES
    with pytest.raises(InputError, match="no column 'title'"):
        with_entities(predictor, table, "title")


@pytest.mark.slow
@pytest.mark.parametrize("cluster", ["ray", "spark"])
def test_two_workers_give_the_answers_of_one_process_though_one_is_killed(cluster, exported, tmp_path):
    texts = ["", "filler " * 700 + "red Acme hat", *(item["text"] for item in queries(338))]
    titles = [None] * 60 + texts
    pq.write_table(pa.table({"id": range(len(titles)), "title": titles}), source := tmp_path / "titles.parquet")
    script = Path(__file__).with_name("clusters.py")
    python(script, cluster, exported, source, tmp_path, env={"OMP_NUM_THREADS": 3}, cwd=tmp_path)

    result = pq.read_table(tmp_path / "result.parquet").sort_by("id")
    expected = [
        [entity | {"score": pytest.approx(entity["score"], abs=1e-4)} for entity in document["entities"]]
        for document in predict(exported, texts, overlap="flat")
    ]
    assert (result["title"].to_pylist(), result["entities"].to_pylist()) == (titles, [None] * 60 + expected)
    assert result.schema.field("entities").type == ENTITIES
    # Each process loaded the model once, on its one core.
    loads = [path.read_text() for path in tmp_path.glob("loaded-*")]
    assert ((tmp_path / "killed").exists(), set(loads), len(loads) >= 2) == (True, {"1\n"}, True)
