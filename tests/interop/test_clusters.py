import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from globalpointer_training import InputError, predict, tune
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


def flattened(entity):
    """A table has a null for each key that a document leaves out."""
    fields = entity | (entity.get("quantity") or {}) | {"quantity": None}
    return {key: value for key, value in fields.items() if value is not None}


@pytest.mark.slow
@pytest.mark.parametrize("cluster", ["ray", "spark"])
def test_two_workers_give_the_answers_of_one_process_though_one_is_killed(cluster, exported, dev_file, tmp_path):
    tune(model := shutil.copytree(exported, tmp_path / "model"), dev_file)
    (rules := tmp_path / "rules.csv").write_text("pattern,label,action\n\\d+ml,PRODUCT,force\n")
    (model / "carried-terms.jsonl").write_text('{"term": "red", "label": "COLOR", "id": "7"}')
    carried = {"carried_options": {"terms": "carried-terms.jsonl", "quantities": ["PRODUCT"]}}
    (model / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | carried))
    options = {"overlap": "flat", "rules": str(rules)}
    texts = ["red 500ml", "", "filler " * 700 + "red Acme hat", *(item["text"] for item in queries(337))]
    titles = [None] * 60 + texts
    pq.write_table(pa.table({"id": range(len(titles)), "title": titles}), source := tmp_path / "titles.parquet")
    script = Path(__file__).with_name("clusters.py")
    python(script, cluster, model, source, tmp_path, json.dumps(options), env={"OMP_NUM_THREADS": 3}, cwd=tmp_path)

    result, expected = pq.read_table(tmp_path / "result.parquet").sort_by("id"), list(predict(model, texts, **options))
    assert (result["title"].to_pylist(), result["entities"].to_pylist()[:60]) == (titles, [None] * 60)
    for row, document in zip(result.to_pylist()[60:], expected, strict=True):
        assert row["confidence"] == pytest.approx(document["confidence"], abs=1e-3)
        assert list(map(flattened, row["entities"])) == [
            pytest.approx(flattened(entity), abs=1e-3) for entity in document["entities"]
        ]
    assert flattened(result["entities"][60].as_py()[-1]).keys() >= {"rule", "value", "unit", "probability"}
    assert {entity["id"] for row in result["entities"].to_pylist()[60:] for entity in row} == {None, "7"}
    # Each process loaded the model once, on its one core.
    loads = [path.read_text() for path in tmp_path.glob("loaded-*")]
    assert ((tmp_path / "killed").exists(), set(loads), len(loads) >= 2) == (True, {"1\n"}, True)
