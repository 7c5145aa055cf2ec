"""Text encodings: detected, named by the `encoding` option, or inherited from training."""

import numpy as np
import pytest
from pydantic import ValidationError

from tests.data.support import (
    decisions,
    inputs,
    load,
    load_error,
    prediction_chunks,
    read_cells,
    set_block_bytes,
    write,
)

RUSSIAN = ["город", "Москва", "Казань", "Новосибирск"]
TABLES = {  # a column's name, then its cells
    "cp1251": RUSSIAN,
    "cp1250": ["město", "Plzeň", "České Budějovice", "Ústí nad Labem"],
    "cp1252": ["città", "Zürich", "São Paulo", "Genève"],
    "shift_jis": ["都市", "東京", "大阪", "さっぽろ"],
    "gb18030": ["城市", "北京", "上海", "广州"],
    "utf-16": ["都市", "Москва", "Zürich", "上海"],
    "utf-8-sig": ["都市", "Москва", "Zürich", "上海"],
}


def saved(column, encoding, name="train.csv"):
    header, *cells = column
    rows = "".join(f"{cell},{row % 2}\r\n" for row, cell in enumerate(cells * 2))
    return write(f"{header},y\r\n{rows}".encode(encoding), name)


def encoding_decisions(source):
    return [text for text in decisions(load(source, target="y")) if "`encoding`" in text]


@pytest.mark.parametrize("encoding", TABLES)
def test_a_small_table_is_decoded(encoding):
    name, *cells = TABLES[encoding]
    assert read_cells(saved(TABLES[encoding], encoding), target="y")[name] == cells * 2


@pytest.mark.parametrize(
    ("column", "encoding"),
    [
        ("płeć kobieta mężczyzna", "cp1250"),
        ("miasto Łódź Kraków Gdańsk", "cp1250"),
        ("ответ да нет", "cp1251"),
        ("pet 犬 猫", "cp932"),
        ("unit °C µm", "cp1252"),
        ("area_m² big small", "cp1252"),
        ("año niño niña", "cp1252"),
        ("πόλη Αθήνα Πάτρα", "cp1253"),
        ("성별 남 여", "cp949"),
    ],
)
def test_a_few_letters_are_enough(column, encoding):
    name, *cells = column.split()
    assert read_cells(saved([name, *cells], encoding), target="y")[name] == cells * 2


@pytest.mark.parametrize(
    ("cell", "encoding"), [("я", "cp1251"), ("юяк", "cp1251"), ("é\x1bé", "utf-8")]
)
def test_one_cell_does_not_make_a_file_binary_or_utf_16(cell, encoding):
    path = saved(["city", cell, *RUSSIAN], encoding)
    assert read_cells(path, target="y")["city"][:2] == [cell, RUSSIAN[0]]


def test_the_first_letters_outside_ascii_may_come_in_a_later_block(monkeypatch):
    set_block_bytes(monkeypatch, 200)
    path = saved(["city", *["Oslo"] * 50, *RUSSIAN], "cp1251")
    assert read_cells(path, target="y")["city"][-4:] == RUSSIAN
    assert load(path, target="y").preprocessor.layout.encoding == "cp1251"


def test_a_detected_code_page_is_named_until_the_option_confirms_it():
    path = saved(RUSSIAN, "cp1251")
    (decision,) = encoding_decisions(path)
    assert "the text as cp1251" in decision
    assert encoding_decisions({"path": path, "encoding": "cp1251"}) == []


@pytest.mark.parametrize("encoding", ["cp866", "mac_cyrillic", "utf-16-be"])
def test_the_option_overrides_detection(encoding):
    source = {"path": saved(RUSSIAN, encoding), "encoding": encoding}
    assert read_cells(source, target="y")[RUSSIAN[0]] == RUSSIAN[1:] * 2


def test_the_option_applies_to_json_lines_and_texts():
    path = write('{"a": "я", "y": 1}'.encode("cp866"), "data.jsonl")
    assert read_cells({"path": path, "encoding": "cp866"}, target="y")["a"] == ["я"]
    text = {"path": write("яюяю".encode("cp866"), "train.txt"), "encoding": "cp866"}
    assert load(text, context=2).preprocessor.text.vocabulary == ("ю", "я")


def test_a_wrong_encoding_is_an_error():
    problem = load_error({"path": saved(RUSSIAN, "cp1251"), "encoding": "utf-8"}, target="y")
    assert "not all in the encoding utf-8" in problem.message


@pytest.mark.parametrize("encoding", ["cp9999", "base64"])
def test_an_unknown_encoding_is_rejected(encoding):
    with pytest.raises(ValidationError, match="encoding"):
        load({"path": saved(RUSSIAN, "cp1251"), "encoding": encoding}, target="y")


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8", "utf-16"])
def test_a_file_to_predict_has_the_training_code_page_unless_it_is_unicode(encoding):
    dataset = load(saved(["city", "я", *RUSSIAN], "cp1251"), target="y", split="time")
    (chunk,) = prediction_chunks(saved(["city", "я"], encoding, "new.csv"), dataset)
    np.testing.assert_array_equal(inputs(chunk.split), inputs(dataset.train)[[0, 0]])
    assert chunk.warnings == []


def test_a_damaged_letter_in_western_text_is_replaced():
    path = write(b"name,y\nW\x81adyslaw,1\nAndr\xe9,2\nJos\xe9,1\n")
    assert (
        read_cells({"path": path, "encoding": "cp1252"}, target="y")["name"][0] == "W\ufffdadyslaw"
    )
