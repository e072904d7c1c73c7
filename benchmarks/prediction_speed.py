"""F1 against texts per second: a teacher, its student, both in int8, and other tools. Run it on an idle machine.

GLOBALPOINTER_DATA=path/to/corpora python benchmarks/prediction_speed.py [RUN ...]

A RUN is one of accuracy.py's. Models are trained if they are missing, and kept in the output folder.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import spacy_peer
from accuracy import define_runs, trained
from globalpointer_training import distill, evaluate, load_pipeline
from harness import (
    argument_parser,
    documents_of,
    in_int8,
    is_finished,
    machine,
    milliseconds_alone,
    table,
    texts_per_second,
)
from peers import python_with, run_script
from stock import stock_pipeline

ROUNDS, LONE_TEXTS = 3, 300
STUDENT_OPTIONS: dict[str, dict[str, Any]] = {"cluener-brief": {"layers": 2, "learning_rate": 4e-4}}


def prepare(name: str, output: Path) -> dict[str, Path]:
    run, teacher = define_runs()[name], trained(name, output)

    def student(role: str, **options: Any) -> Path:
        if not is_finished(folder := output / f"{name}-{role}"):
            distill(teacher, run.train, folder, eval_data=run.dev, **STUDENT_OPTIONS.get(name, {}), **options)
        return folder

    models = {}
    for role, model in (("teacher", teacher), ("student", student("student"))):
        models |= {role: model, f"{role}, int8": in_int8(model, run.dev)}
    if name == "queryner":
        models["efficient head, int8"] = in_int8(student("efficient", head_type="efficient"), run.dev)
    return models


def measure(name: str, output: Path, with_peers: bool, overlap: str | None) -> dict[str, dict[str, Any]]:
    run = define_runs()[name]
    test = documents_of(run.test)
    texts = [document["text"] for document in test]
    options = {"device": "cpu", "precision": "fp32", "overlap": overlap}
    ours = {role: load_pipeline(model, **options) for role, model in prepare(name, output).items()}
    labels = list(ours["teacher"].model.config.id2label.values())
    contenders = {"stock": stock_pipeline(run.options["encoder"], labels), **ours}
    rows: dict[str, dict[str, Any]] = {role: {} for role in contenders}
    for role, ner in ours.items():
        rows[role]["f1"] = evaluate(ner, test)["f1"]
    if with_peers:
        nlp = spacy_peer.trained(run, output / f"{name}-spacy")
        contenders["spaCy"] = lambda texts: list(nlp.pipe([texts] if isinstance(texts, str) else texts))
        rows["spaCy"] = {"f1": spacy_peer.f1(nlp, test)}

    speeds = texts_per_second(contenders, texts, ROUNDS)
    lone = milliseconds_alone(contenders, texts[:LONE_TEXTS], turn=10)
    for role in contenders:
        rows[role] |= {"speed": speeds[role], "milliseconds": lone[role]}
    if with_peers:
        (output / "texts.json").write_text(json.dumps(texts[:LONE_TEXTS]))
        arguments = trained(name, output), run.options["encoder"], output / "texts.json"
        rows["GLiNER"] = {"speed": run_script(python_with("gliner", output), "gliner_speed.py", *arguments)}
    return rows


def cells(name: str, rows: dict[str, dict[str, Any]]) -> Iterator[list[str]]:
    yield [name, "test F1", "texts per second", "one text, median"]
    stock = rows["stock"]
    for role, row in rows.items():
        f1 = f"{100 * row['f1']:.1f}" if "f1" in row else ""
        speed, lone = f"{row['speed']:,.0f} ({row['speed'] / stock['speed']:.1f}×)", ""
        if "milliseconds" in row:
            lone = f"{row['milliseconds']:.1f} ms ({stock['milliseconds'] / row['milliseconds']:.1f}×)"
        yield [role, f1, speed, lone]


def draw(rows: dict[str, dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for role, row in rows.items():
        if "f1" in row:
            axes.plot(row["speed"], 100 * row["f1"], "o", color="C1" if role == "spaCy" else "C0")
            axes.annotate(
                role,
                (row["speed"], 100 * row["f1"]),
                (0, -14 if "int8" in role else 7),
                textcoords="offset points",
                ha="center",
            )
        else:
            axes.axvline(row["speed"], color="grey", linestyle="--")
            axes.text(row["speed"], 0.03, f" {role} (speed only)", transform=axes.get_xaxis_transform(), rotation=90)
    axes.set(xscale="log", xlabel="queries per second on two cores", ylabel="test F1 on QueryNER")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(0.1, 0.2)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argument_parser(__doc__, define_runs(), ["queryner", "mit-restaurant", "mit-movie"])
    parser.add_argument("--overlap", help="in place of the models' own")
    parser.add_argument("--no-peers", action="store_true", help="leave out spaCy, GLiNER and the plot")
    arguments = parser.parse_args()
    print(machine())
    for name in arguments.names:
        with_peers = name == "queryner" and not arguments.no_peers
        rows = measure(name, arguments.output, with_peers, arguments.overlap)
        print(table(cells(name, rows)), flush=True)
        if with_peers:
            draw(rows, arguments.output / "speed.png")


if __name__ == "__main__":
    main()
