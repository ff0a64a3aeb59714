import pytest
from pydantic import TypeAdapter

from supervisor.settings.values import Seconds, Size


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        (Size, "1 MiB 512 KiB", 1_572_864),
        (Size, "1.5mb", 1_500_000),
        (Size, "1.001kb", 1001),
        (Size, " 16\xa0MBs ", 16_000_000),
        (Size, "512 bytes", 512),
        (Size, "2048", 2048),
        (Seconds, "1h30m", 5400),
        (Seconds, "2 Minutes 500ms", 120.5),
    ],
)
def test_times_and_sizes_are_read_as_people_write_them(kind, written, value):
    assert TypeAdapter(kind).validate_python(written) == value


@pytest.mark.parametrize("kind", [Size, Seconds])
@pytest.mark.parametrize(
    "written", [True, "", "soon", "1,5 MB", "5 MB or so", "-1m", "1m  " * 40 + "!", "9" * 400 + "m"]
)
def test_anything_else_is_refused_and_never_half_read(kind, written):
    with pytest.raises(ValueError, match=r"write it as|finite"):
        TypeAdapter(kind).validate_python(written)
